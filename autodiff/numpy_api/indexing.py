"""Indexing: slices and integers are views, and arrays of indices become one lookup of rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.ops.base import as_array
from autodiff.ops.elementwise import CheckIndex, cast
from autodiff.ops.gather import Take
from autodiff.ops.shape import Slice, reshape, transpose
from autodiff.tensor import Array, Shape, Tensor, TraceError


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
            size = next(sizes)
            start = int(item) % size if -size <= item < size else CheckIndex(size)(np.asarray(item))
            ranges.append(range(start, start + 1))
    if ranges != [range(size) for size in x.shape]:
        x = Slice(tuple(r.start for r in ranges), tuple(r.step for r in ranges), tuple(map(len, ranges)))(x)
    return reshape(x, shape)


def _lookup(x: Array, indices: dict[int, Array]) -> Array:
    """Indexes some axes with arrays, whose broadcast shape comes first in the result."""
    x = transpose(x, [*indices, *(axis for axis in range(x.ndim) if axis not in indices)])
    flat = None
    for size, index in zip(x.shape, indices.values(), strict=False):
        if index.dtype.kind not in "iu" and index.size:
            raise TraceError(f"an index must be of integers, not {index.dtype}: use .astype(int)")
        index = CheckIndex(size)(cast(index, np.int64))
        flat = index if flat is None else flat * size + index
    return Take()(reshape(x, (math.prod(x.shape[: len(indices)]), *x.shape[len(indices) :])), flat)


def nonzero(x: Array) -> tuple[np.ndarray, ...]:
    if type(x) is Tensor and x.value is None:
        raise TraceError("the size of `x[mask]` is not known while the function is traced: use np.where(mask, x, 0)")
    return np.nonzero(x.value if type(x) is Tensor else x)


def _without_masks(given: Sequence[Any], shape: Shape) -> list[Any]:
    """Masks become the positions at which they are true."""
    given = [item if _is_basic(item) or type(item) is int else as_array(item) for item in given]
    masks = [getattr(item, "dtype", None) == np.bool_ for item in given]
    if not any(masks):
        return given
    spans = [
        item.ndim if mask else int(item is not None and item is not ...)
        for item, mask in zip(given, masks, strict=True)
    ]
    items: list[Any] = []
    axis = 0
    for item, mask, span in zip(given, masks, spans, strict=True):
        if mask and (not span or item.shape != shape[axis : axis + span]):
            raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of shape {shape}")
        items += nonzero(item) if mask else [item]
        axis += len(shape) - sum(spans) if item is ... else span
    return items


def getitem(x: Array, key: Any) -> Array:
    if type(key) is np.ndarray and key.dtype.kind in "iu" and x.ndim:  # rows of a table, the short way
        return _lookup(x, {0: key})
    given = _without_masks(key if isinstance(key, tuple) else [key], x.shape)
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
    return np.moveaxis(result, range(count), range(first, first + count)) if first else result


def along(x: Array, axis: int, item: Any) -> Array:
    """Indexes one axis."""
    return getitem(x, (*[slice(None)] * normalize_axis_index(axis, x.ndim), item))


def take(x: Array, indices: Array, axis: int | None = None) -> Array:
    return getitem(x.ravel(), as_array(indices)) if axis is None else along(x, axis, indices)


def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices need {x.ndim} axes, like the array, not {indices.ndim}")
    grid = np.indices(x.shape, sparse=True)
    return getitem(x, (*grid[:axis], indices, *grid[axis + 1 :]))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.ndarray.__getitem__: getitem,
    np.take: take,
    np.take_along_axis: take_along_axis,
    np.nonzero: nonzero,
}
