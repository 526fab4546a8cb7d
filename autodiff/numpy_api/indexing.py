"""Indexing: slices and integers are views, and arrays of indices become one lookup of rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.ops.base import as_array
from autodiff.ops.elementwise import CheckIndex, cast
from autodiff.ops.gather import Take
from autodiff.ops.shape import Slice, reshape
from autodiff.tensor import Array, TraceError


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, slice)


def _expand(items: list[Any], ndim: int) -> list[Any]:
    """With full slices for the ellipsis, or for the axes left over at the end."""
    missing = ndim - sum(item is not None and item is not ... for item in items)
    if missing < 0:
        raise IndexError(f"too many indices for an array of {ndim} axes")
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *[slice(None)] * missing, *items[at + 1 :]]


def _view(x: Array, items: list[Any]) -> Array:
    """Indexes with slices, integers and None."""
    ranges, shape, sizes = [], [], iter(x.shape)
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            ranges.append(range(next(sizes))[item] or range(0))
            shape.append(len(ranges[-1]))
        else:
            start = int(CheckIndex(next(sizes))(np.asarray(item)))
            ranges.append(range(start, start + 1))
    if ranges != [range(size) for size in x.shape]:
        x = Slice(tuple(r.start for r in ranges), tuple(r.step for r in ranges), tuple(map(len, ranges)))(x)
    return reshape(x, shape)


def _lookup(x: Array, indices: dict[int, Array]) -> Array:
    """Indexes some axes with arrays, whose broadcast shape comes first in the result."""
    x = np.moveaxis(x, list(indices), range(len(indices)))
    flat = None
    for size, index in zip(x.shape, indices.values(), strict=False):
        if index.dtype.kind not in "iu" and index.size:
            raise TraceError(f"an index must be of integers, not {index.dtype}; for a mask, use np.where")
        index = CheckIndex(size)(cast(index, np.int64))
        flat = index if flat is None else flat * size + index
    return Take()(reshape(x, (math.prod(x.shape[: len(indices)]), *x.shape[len(indices) :])), flat)


def getitem(x: Array, key: Any) -> Array:
    given = list(key) if isinstance(key, tuple) else [key]
    items = _expand(given, x.ndim)
    if all(_is_basic(item) or type(item) is int or isinstance(item, np.integer) for item in items):
        return _view(x, items)
    indices = {axis: as_array(item) for axis, item in enumerate(items) if not _is_basic(item)}
    x = _view(x, [slice(None) if axis in indices else item for axis, item in enumerate(items)])
    result = _lookup(x, indices)
    places = [i for i, item in enumerate(given) if not _is_basic(item)]
    if places[-1] - places[0] >= len(places):  # NumPy puts the indices' axes first unless they stand together
        return result
    count, first = result.ndim - (x.ndim - len(indices)), min(indices)
    return np.moveaxis(result, range(count), range(first, first + count))


def along(x: Array, axis: int, item: Any) -> Array:
    """Indexes one axis."""
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), item)]


FUNCTIONS: dict[Any, Callable[..., Any]] = {np.ndarray.__getitem__: getitem}
