"""Encoded data, as models and workers see it: what the columns are, and the arrays that hold them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

Task = Literal["binary", "multiclass", "regression"]


class Span(NamedTuple):
    """Where a column lies in a row of `Rows.numbers`. A plain number has the shape ()."""

    start: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Schema:
    """What a model may rely on about every row."""

    task: Task
    target: str
    outputs: int  # what a model predicts for a row: one number, or a logit per class of a multiclass task
    rows: int  # that the encoder was fitted on
    numbers: dict[str, Span]  # plain numbers first, then vectors
    categories: dict[str, int]  # how many indices each has, in the order of `Rows.categories`
    bags: dict[str, int]  # likewise, for columns that hold any number of weighted indices in a row
    quantiles: dict[str, list[float]]  # with `numeric: auto`: each plain number's distinct quantiles, as encoded

    @cached_property
    def width(self) -> int:
        """Of `Rows.numbers`."""
        return sum(math.prod(span.shape) for span in self.numbers.values())


class Bags(NamedTuple):
    """A ragged column. Row i holds the entries from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray


@dataclass(frozen=True)
class Rows:
    """C-contiguous arrays, often memory-mapped. Floats have the precision of training."""

    numbers: np.ndarray  # (rows, width)
    categories: np.ndarray  # (rows, columns), int32
    bags: dict[str, Bags]
    target: np.ndarray | None  # (rows,): an int32 class for multiclass, else a float (0 or 1 for binary)
    weight: np.ndarray | None  # (rows,); None where all rows weigh the same

    def __len__(self) -> int:
        return len(self.numbers)

    def filter(self, kept: np.ndarray) -> "Rows":
        """A copy of the rows where the mask is true."""
        bags = {}
        for name, (offsets, indices, values) in self.bags.items():
            counts = np.diff(offsets)
            entries = offsets[0] + np.flatnonzero(np.repeat(kept, counts))
            bags[name] = Bags(np.concatenate([[0], np.cumsum(counts[kept])]), indices[entries], values[entries])
        target, weight = (None if array is None else array[kept] for array in (self.target, self.weight))
        return Rows(self.numbers[kept], self.categories[kept], bags, target, weight)
