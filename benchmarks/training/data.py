"""Makes a workload's rows: a Parquet file and a config for shardgrad, the same rows ready encoded for the peers."""

from pathlib import Path

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.training.job import CONFIG, Arrays
from benchmarks.training.workloads import Workload

VOCABULARY = 1_000_000
TEACHER_WIDTH = 16


def write(workload: Workload, scale: float, folder: Path) -> None:
    rng = np.random.default_rng(0)
    rows = round(workload.rows * scale)
    numbers = rng.standard_normal((rows, workload.numbers), dtype=np.float32)
    shape = rows, workload.hashed
    tokens = rng.zipf(workload.skew, shape) % VOCABULARY if workload.skew else rng.integers(VOCABULARY, size=shape)
    target = _labels(workload, numbers, tokens, rng)

    folder.mkdir(parents=True, exist_ok=True)
    train = folder / "train.parquet"
    pq.write_table(_table(workload, numbers, tokens, target), train, row_group_size=20_000)
    (folder / CONFIG).write_text(yaml.safe_dump(workload.config(Path(train.name)), sort_keys=False))
    encoded_target = target.astype(workload.precision if workload.binary else np.int64)
    Arrays(numbers.astype(workload.precision), _table_rows(workload, tokens), encoded_target).save(folder)


def _labels(workload: Workload, numbers: np.ndarray, tokens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Labels from a random teacher, so that the loss falls and a broken step shows."""
    if not workload.binary:
        first = rng.normal(scale=workload.numbers**-0.5, size=(workload.numbers, TEACHER_WIDTH))
        second = rng.normal(size=(TEACHER_WIDTH, workload.classes))
        return np.argmax(np.tanh(numbers @ first) @ second, axis=1)
    logits = numbers @ rng.normal(scale=1 / 4 if workload.hashed else 1 / 3, size=workload.numbers)
    if workload.hashed:
        effects = np.sin(tokens * (np.arange(workload.hashed) + 1))  # arbitrary, but fixed for a token and column
        logits += effects.sum(axis=1) / 3 - 1
    return (logits > rng.logistic(size=len(logits))).astype(np.int64)


def _table(workload: Workload, numbers: np.ndarray, tokens: np.ndarray, target: np.ndarray) -> pa.Table:
    if workload.vector:
        columns = {"pixels": pa.FixedSizeListArray.from_arrays(numbers.reshape(-1), workload.numbers)}
    else:
        columns = {f"x{i}": column for i, column in enumerate(numbers.T)}
    columns |= {f"c{i}": pa.array(column).cast("string") for i, column in enumerate(tokens.T)}
    return pa.table(columns | {"y": target})


def _table_rows(workload: Workload, tokens: np.ndarray) -> np.ndarray:
    """Each token's row in one table that stacks the buckets of all columns."""
    distinct, positions = np.unique(tokens, return_inverse=True)
    hashes = np.array([mmh3.hash(str(token), signed=False) for token in distinct], np.int64)
    return (hashes[positions] % workload.buckets + workload.buckets * np.arange(workload.hashed)).astype(np.int32)
