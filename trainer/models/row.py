"""One row, as a model's functions see it."""

import difflib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from autodiff.nn import Bag
from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models.model import Sample


class Row(Mapping[str, Any]):
    """Columns by name: a number, a vector in its shape, a category's index, or an `ad.nn.Bag` for text and lists.

    `numbers`, `categories` and `bags` hold the same columns in blocks, in the order of `schema`.
    """

    def __init__(self, schema: Schema, sample: Sample, *, labelled: bool) -> None:
        self.schema = schema
        self.numbers: Array = sample.numbers
        self.categories: Array = sample.categories
        self.bags: tuple[Bag, ...] = sample.bags
        self._target = sample.target if labelled else None
        self._positions = {name: i for block in (schema.categories, schema.bags) for i, name in enumerate(block)}

    @property
    def target(self) -> Array:
        """A class's index for multiclass, 0 or 1 for binary, else a number."""
        if self._target is None:
            raise KeyError(f"`predict` cannot read the target {self.schema.target!r}, which new rows lack; `loss` can")
        return self._target

    def __getitem__(self, name: str) -> Any:
        if name == self.schema.target:
            return self.target
        if name in self.schema.numbers:
            start, shape = self.schema.numbers[name]
            return self.numbers[start : start + math.prod(shape)].reshape(shape)
        if name in self._positions:
            return (self.categories if name in self.schema.categories else self.bags)[self._positions[name]]
        nearest = difflib.get_close_matches(str(name), list(self), n=8, cutoff=0)
        raise KeyError(f"the row has no column {name!r}; the nearest are {', '.join(map(repr, nearest))}")

    def __iter__(self) -> Iterator[str]:
        yield from self.schema.numbers
        yield from self._positions
        if self._target is not None:
            yield self.schema.target

    def __len__(self) -> int:
        return sum(1 for _ in self)
