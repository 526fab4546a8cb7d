"""What NumPy does in place, or only for its own arrays, as pure functions of arrays and traced values alike."""

from typing import Any

import numpy as np

from autodiff.numpy_api.indexing import getitem
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.ops.gather import Scatter
from autodiff.ops.shape import broadcast, reshape
from autodiff.tensor import Array


def array(values: Any, dtype: Any = None) -> Array:
    """`np.array` for nested lists that hold traced values."""
    result = as_array(values)
    return result if dtype is None else cast(result, dtype)


class at:
    """`at(x)[index].get()`, `.set(values)` or `.add(values)`, of which the last two return a changed copy."""

    def __init__(self, x: Array, key: Any = ...):
        self.x, self.key = as_array(x), key

    def __getitem__(self, key: Any) -> "at":
        return at(self.x, key)

    def get(self) -> Array:
        return getitem(self.x, self.key)

    def _places(self, values: Array) -> tuple[Array, Array]:
        places = getitem(np.arange(self.x.size).reshape(self.x.shape), self.key)
        return places, broadcast(cast(values, self.x.dtype), places.shape)

    def _scatter(self, values: Array, places: Array) -> Array:
        return reshape(Scatter(self.x.size)(values, places), self.x.shape)

    def add(self, values: Array) -> Array:
        """A place that is named twice gets both values."""
        places, values = self._places(values)
        return self.x + self._scatter(values, places)

    def set(self, values: Array) -> Array:
        """A place that is named twice gets the later value."""
        places, values = self._places(values)
        if not places.size:
            return self.x.copy()
        places, values = places.ravel(), values.ravel()
        order = np.argsort(places, stable=True)
        ranked = getitem(places, order)
        last = np.concatenate([ranked[1:] != ranked[:-1], [True]])
        source = self._scatter((order + 1) * last, ranked)  # from 1, so that 0 is a place left alone
        return np.where(source > 0, getitem(values, source - 1), self.x)
