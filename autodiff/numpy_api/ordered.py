"""Functions in which the order of the elements along an axis matters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.numpy_api.arithmetic import inexact
from autodiff.numpy_api.indexing import along, getitem, take_along_axis
from autodiff.numpy_api.reductions import accumulator, gather_axes
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.ops.ordered import Argsort, Cumsum
from autodiff.tensor import Array


def _one_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    return (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    x, axis = _one_axis(x, axis)
    return Cumsum(axis)(accumulator(x, dtype))


def accumulate(combine: Callable[[Array, Array], Array], x: Array, axis: int | None = 0) -> Array:
    """Running results of an associative function, in steps that double."""
    x, axis = _one_axis(x, axis)
    reach = 1
    while reach < x.shape[axis]:
        later = combine(along(x, axis, slice(-reach)), along(x, axis, slice(reach, None)))
        x, reach = np.concatenate([along(x, axis, slice(reach)), later], axis), 2 * reach
    return x


def diff(x: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n and (prepend is not None or append is not None):
        edge = tuple(1 if i == axis % np.ndim(x) else size for i, size in enumerate(np.shape(x)))
        parts = [part for part in (prepend, x, append) if part is not None]
        x = np.concatenate([part if np.ndim(part) else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        after, before = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = after != before if x.dtype == bool else after - before
    return x


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(as_array(y), axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def argsort(x: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    x, axis = _one_axis(x, axis)
    return Argsort(axis)(x)


def sort(x: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    x, axis = _one_axis(x, axis)
    return take_along_axis(x, Argsort(axis)(x), axis)


def _first(extreme: Callable[..., Array]) -> Callable[..., Array]:
    def position(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        flat, kept = gather_axes(x, axis)
        size = flat.shape[-1]
        found = np.where((flat == extreme(flat, -1, keepdims=True)) | (flat != flat), np.arange(size), size).min(-1)
        return found.reshape(kept) if keepdims else found

    return position


def quantile(x: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    if np.ndim(q):
        return np.stack([quantile(x, each, axis, keepdims=keepdims) for each in np.asarray(q).tolist()])
    if not 0 <= q <= 1:
        raise ValueError(f"a quantile is between 0 and 1, not {q}")
    flat, kept = gather_axes(inexact(x), axis)
    ranked, place = sort(flat), float(q) * (flat.shape[-1] - 1)
    low, share = ranked[..., math.floor(place)], place % 1
    result = low * (1 - share) + ranked[..., math.ceil(place)] * share if share else low
    result = result + np.where(np.isnan(ranked[..., -1]), *np.array([np.nan, 0], result.dtype))
    return result.reshape(kept) if keepdims else result


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    """A bisection, on all of `v` at once."""
    a, v = as_array(a), as_array(v)
    count = np.zeros(v.shape, np.int64)
    for bit in reversed(range(len(a).bit_length())):
        further = count + (1 << bit)
        last = getitem(a, np.minimum(further, len(a)) - 1)
        before = (last < v if side == "left" else last <= v) | ((v != v) & ((last == last) | (side != "left")))
        count = np.where(before & (further <= len(a)), further, count)
    return count


def interp(x: Array, xp: Array, fp: Array) -> Array:
    x, xp, fp = (cast(array, np.float64) for array in (x, xp, fp))
    low = np.clip(searchsorted(xp, x, "right") - 1, 0, len(xp) - 1)
    high = np.minimum(low + 1, len(xp) - 1)
    left, bottom = getitem(xp, low), getitem(fp, low)
    width = getitem(xp, high) - left
    inside = (x >= left) & (width != 0) | (x != x)
    return bottom + (getitem(fp, high) - bottom) * (np.where(inside, x - left, 0) / (width + (width == 0)))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.cumsum: cumsum,
    np.cumprod: lambda x, axis=None, dtype=None: accumulate(np.multiply, accumulator(x, dtype), axis),
    np.diff: diff,
    np.trapezoid: trapezoid,
    np.sort: sort,
    np.argsort: argsort,
    np.argmax: _first(np.max),
    np.argmin: _first(np.min),
    np.quantile: quantile,
    np.percentile: lambda x, q, axis=None, *, keepdims=False: quantile(x, np.divide(q, 100), axis, keepdims=keepdims),
    np.median: lambda x, axis=None, *, keepdims=False: quantile(x, 0.5, axis, keepdims=keepdims),
    np.searchsorted: searchsorted,
    np.interp: interp,
}
