"""Which rows are held out for validation. The choice depends on the rows and the seed, not on the files' format."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from trainer.config.data import DataConfig, Split
from trainer.data.cells import Cells, times
from trainer.data.cells.tokens import murmur
from trainer.data.read import Chunk
from trainer.errors import InputError

# From a chunk and the number of rows before it to whether each of its rows is held out.
HoldOut = Callable[[Chunk, int], np.ndarray]
Scan = Callable[[list[str]], Iterable[Chunk]]  # reads some columns of the rows that have a target

MOST_KEYS = 1 << 18  # beyond this many distinct times or groups, a sample of them places the cut


def uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each key, by SplitMix64."""
    bits = (keys.astype(np.uint64) + np.random.SeedSequence(seed).generate_state(1, np.uint64)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return ((bits ^ (bits >> 31)) >> 11) * 2.0**-53


def as_split(validation: Any) -> Split | None:
    if isinstance(validation, float) and validation:
        return Split(fraction=validation)
    return validation if isinstance(validation, Split) else None


def hold_out(data: DataConfig, seed: int, scan: Scan) -> HoldOut:
    split = as_split(data.validation)
    if split is None:
        return lambda chunk, before: np.zeros(len(chunk), bool)
    if split.fraction and not split.group:
        fraction = split.fraction
        return lambda chunk, before: _one_of_each_run(before + np.arange(len(chunk)), fraction, seed)
    if split.last and not split.by:
        rows = sum(map(len, scan([])))
        first = rows - max(1, round(rows * split.last))
        return lambda chunk, before: before + np.arange(len(chunk)) >= first

    column = str(split.group or split.by)
    form = feature.format if (feature := data.features.get(column)) else None
    if split.by and form is None:
        form = _date_order(chunk.cells(column) for chunk in scan([column]))

    def keys(chunk: Chunk) -> np.ndarray:
        cells = chunk.cells(column)
        return uniform(murmur(cells.tokens), seed)[cells.distinct.codes] if split.group else _moments(cells, form)

    cut = _cut(map(keys, scan([column])), split.fraction or split.last or 0, by_rows=not split.group)
    if cut is None:
        raise InputError(f"data.validation cannot split the rows by {column!r}, which has only one value.")
    return lambda chunk, before: keys(chunk) >= cut


def _one_of_each_run(rows: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """One random row from each run of 1 / fraction: the share is exact, also in each class of a sorted file."""
    if fraction > 0.5:
        return ~_one_of_each_run(rows, 1 - fraction, seed)
    length = round(2**16 / fraction)  # in 65,536ths of a row
    run = (rows << 16) // length
    start, end = (-(-(run + step) * length >> 16) for step in (0, 1))
    return rows == start + (uniform(run, seed) * (end - start)).astype(np.int64)


def _is_time(cells: Cells) -> bool:
    return bool(len(cells.parsed.words))


def _date_order(columns: Iterator[Cells]) -> str | None:
    """Reads on until a date shows whether days or months come first."""
    for cells in columns:
        if not _is_time(cells) or not times.read(cells, None)[1].any():
            return None
        fitting = [form for form in (times.DAY_FIRST, times.MONTH_FIRST) if not times.read(cells, form)[1].any()]
        if len(fitting) < 2:
            return fitting[0] if fitting else None
    return None


def _moments(cells: Cells, form: str | None) -> np.ndarray:
    values = times.seconds(cells, form) if form or _is_time(cells) else cells.numbers()
    if np.isnan(values).any():
        raise cells.error(int(np.isnan(values).argmax()), "has no time, which data.validation needs for every row.")
    return values.astype(np.float64)


def _cut(chunks: Iterable[np.ndarray], share: float, by_rows: bool) -> float | None:
    """The key from which on lies nearest to `share` of the rows, or of the distinct keys, and not all or none."""
    keys = np.empty(0)
    counts: np.ndarray = np.empty(0)
    ceiling = 1.0  # of a second hash, which thins the keys evenly
    for chunk in chunks:
        chunk = chunk[uniform(chunk.view(np.uint64), 0) < ceiling]
        keys, places = np.unique(np.concatenate([keys, chunk]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([counts, np.ones(len(chunk))]))
        while len(keys) > MOST_KEYS:
            ceiling /= 2
            kept = uniform(keys.view(np.uint64), 0) < ceiling
            keys, counts = keys[kept], counts[kept]
    if len(keys) < 2:
        return None
    weights = counts if by_rows else np.ones(len(keys))
    from_each_on = 1 - np.cumsum(weights)[:-1] / weights.sum()
    return float(keys[1 + np.abs(from_each_on - share).argmin()])
