"""A click log's categories as a CSV file, as LIBSVM rows, and as Vowpal Wabbit's text for each of the two."""

from pathlib import Path

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.data.clicks import CATEGORIES

BITS = 22  # both sides get about this many bits of weights
PASSES = 5


def write(log: Path, form: str) -> tuple[Path, Path]:
    """Our file and the peer's, with the same features in the same rows."""
    ours, theirs = log.with_suffix(f".{form}"), log.with_suffix(f".{form}-vw")
    if theirs.exists():
        return ours, theirs
    types = dict.fromkeys(CATEGORIES, pa.string())
    options = pyarrow.csv.ConvertOptions(include_columns=["click", *CATEGORIES], column_types=types)
    table = pyarrow.csv.read_csv(log, convert_options=options).combine_chunks()
    labels = pc.if_else(pc.equal(table["click"], 1), "1", "-1")
    if form == "hashed":
        pyarrow.csv.write_csv(table, ours, pyarrow.csv.WriteOptions(quoting_style="none"))
        features = [pc.binary_join_element_wise(name, table[name], "=") for name in CATEGORIES]
    else:
        indices = np.sort([_indices(table[name].chunk(0), seed) for seed, name in enumerate(CATEGORIES)], axis=0)
        features = [pc.binary_join_element_wise(pa.array(each).cast("string"), "1", ":") for each in indices]
        _write_lines(ours, labels, *features)
    _write_lines(theirs, labels, "|", *features)
    return ours, theirs


def _indices(column: pa.Array, seed: int) -> np.ndarray:
    encoded = column.dictionary_encode()
    hashes = np.array([mmh3.hash(value, seed) for value in encoded.dictionary.to_pylist()])
    return (hashes % (2**BITS - 1) + 1)[encoded.indices.to_numpy()]


def _write_lines(path: Path, *words: object) -> None:
    lines = pa.table({"line": pc.binary_join_element_wise(*words, " ")})
    pyarrow.csv.write_csv(lines, path, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
