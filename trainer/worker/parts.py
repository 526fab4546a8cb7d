"""Some of the rows of a data set, for a host that has no file of them."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import psutil

from trainer.data.rows import Bags, Rows
from trainer.links.segment import Segment, Spec


def leaves(rows: Rows) -> list[np.ndarray]:
    assert rows.target is not None
    bags = [array for column in rows.bags.values() for array in column]
    return [rows.numbers, rows.categories, rows.target, *bags, *([] if rows.weight is None else [rows.weight])]


def from_leaves(arrays: Sequence[np.ndarray]) -> Rows:
    numbers, categories, target, *rest = arrays
    bags = {str(i): Bags(*rest[i : i + 3]) for i in range(0, len(rest) - 2, 3)}
    return Rows(numbers, categories, bags, target, rest[-1] if len(rest) % 3 else None)


def warm(rows: Rows) -> None:
    """Reads mapped rows in order, if memory can keep them. Shuffled steps would fault them in a page at a time."""
    if sum(array.nbytes for array in leaves(rows)) < psutil.virtual_memory().available / 4:
        for array in leaves(rows):
            array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].sum()


def take(rows: Rows, ids: np.ndarray) -> Rows:
    bags = {}
    for name, (offsets, indices, values) in rows.bags.items():
        lengths = offsets[ids + 1] - offsets[ids]
        ends = np.cumulative_sum(lengths, include_initial=True)
        entries = np.arange(ends[-1]) + np.repeat(offsets[ids] - ends[:-1], lengths)
        bags[name] = Bags(ends, indices[entries], values[entries])
    target, weight = (None if x is None else x[ids] for x in (rows.target, rows.weight))
    return Rows(rows.numbers[ids], rows.categories[ids], bags, target, weight)


def room_for(like: Rows, count: int, entries: Sequence[int]) -> Spec:
    """The arrays for `count` rows, with so many entries in each bag column."""
    lengths = [count] * 3 + [length for total in entries for length in (count + 1, total, total)] + [count]
    return [((length, *x.shape[1:]), x.dtype) for x, length in zip(leaves(like), lengths, strict=False)]


def put(into: Rows, start: int, rows: Rows) -> None:
    """Writes rows after the `start` that are there."""
    span = slice(start, start + len(rows))
    for name in ("numbers", "categories", "target", "weight"):
        if (array := getattr(into, name)) is not None:
            array[span] = getattr(rows, name)
    for target, source in zip(into.bags.values(), rows.bags.values(), strict=True):
        first = target.offsets[start]
        target.offsets[span.start : span.stop + 1] = source.offsets + first
        entries = slice(first, first + len(source.indices))
        target.indices[entries], target.values[entries] = source.indices, source.values


@dataclass(frozen=True)
class Part:
    """Rows in a host's own file. It is opened as a data set's split is."""

    segment: Segment
    rows: int  # its arrays have one more, so that a worker with no rows still has one to pad its steps with

    def __len__(self) -> int:
        return self.rows

    def open(self) -> Rows:
        return from_leaves(self.segment.open())
