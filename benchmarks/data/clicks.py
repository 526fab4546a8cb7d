"""A click log in the shape of Criteo's: 13 counts with gaps and heavy tails, and 26 hexadecimal categories."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

COUNTS = [f"i{place}" for place in range(13)]
CATEGORIES = [f"c{place}" for place in range(26)]
HIDDEN, EMBEDDING_DIM = [128, 64], 8  # of the model that both sides predict with
PART = 100_000
CARDINALITIES = np.geomspace(3, 1e7, 26).astype(np.int64)


def write(path: Path, rows: int, seed: int = 0) -> Path:
    if not path.exists():
        parts = (_part(np.random.default_rng([start, seed]), min(PART, rows - start)) for start in range(0, rows, PART))
        first, unfinished = next(parts), path.with_suffix(".unfinished")
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        with pyarrow.csv.CSVWriter(unfinished, first.schema, write_options=options) as writer:
            writer.write_table(first)
            for part in parts:
                writer.write_table(part)
        unfinished.rename(path)
    return path


def _part(rng: np.random.Generator, rows: int) -> pa.Table:
    columns, logits = {}, np.full(rows, -1.5)
    for place, name in enumerate(COUNTS):
        counts = rng.lognormal(place / 3, 1.5, rows).astype(np.int64)
        columns[name] = pa.array(counts, mask=rng.random(rows) < place / 30)
        logits += np.sin(place) * (np.log1p(counts) - place / 3) / 5
    for place, cardinality in enumerate(CARDINALITIES):
        ids, codes = np.unique(rng.zipf(1.2, rows) % cardinality, return_inverse=True)
        names = pa.array([f"{(each + place + 1) * 2654435761 % 2**32:08x}" for each in ids.tolist()])
        columns[CATEGORIES[place]] = names.take(pa.array(codes, mask=rng.random(rows) < 0.1 * (place % 4 == 0)))
        logits += np.sin(ids * (place + 1))[codes] / 4
    return pa.table({"click": (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(np.int8), **columns})
