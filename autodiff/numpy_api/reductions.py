"""Functions that combine elements along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autodiff.numpy_api.arithmetic import inexact, root
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.ops.reduce import Max, Min, Reduce, Sum
from autodiff.ops.shape import reshape
from autodiff.tensor import Array, Shape


def _axes(x: Array, axis: Any) -> tuple[int, ...]:
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduce(kind: type[Reduce], x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    op = kind(_axes(x, axis))
    result = op(x) if op.axes else x
    return reshape(result, op.kept(x.shape)) if keepdims else result


def gather_axes(x: Array, axis: Any) -> tuple[Array, Shape]:
    """`x` with some axes merged into a last one, and the shape that reducing them leaves with `keepdims`."""
    axes = _axes(x, axis)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return reshape(moved, (*moved.shape[: x.ndim - len(axes)], _count(x, axis))), Sum(axes).kept(x.shape)


def _count(x: Array, axis: Any) -> int:
    return math.prod(x.shape[i] for i in _axes(x, axis))


def accumulator(x: Array, dtype: Any = None) -> Array:
    """`x` in the dtype in which NumPy adds and multiplies it up."""
    return cast(x, dtype or (x.dtype if x.dtype.kind == "f" else np.empty(0, x.dtype).sum().dtype))


def total(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Array = None) -> Array:
    x = accumulator(x, dtype)
    return _reduce(Sum, x if where is None else np.where(where, x, 0), axis, keepdims=keepdims)


def prod(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """A tree of multiplications, whose derivatives need no division and so hold at zeros."""
    x, kept = gather_axes(accumulator(x, dtype), axis)
    while (size := x.shape[-1]) != 1:
        if size % 2 or not size:
            x = np.concatenate([x, np.ones((*x.shape[:-1], 1), x.dtype)], -1)
        else:
            x = x[..., : size // 2] * x[..., size // 2 :]
    return reshape(x, kept if keepdims else x.shape[:-1])


def mean(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Array = None) -> Array:
    x = inexact(x) if dtype is None else cast(x, dtype)
    count = (
        _count(x, axis) if where is None else np.sum(np.broadcast_to(where, x.shape), axis, x.dtype, keepdims=keepdims)
    )
    return total(x, axis, keepdims=keepdims, where=where) / count


def average(x: Array, axis: Any = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    x, weights = as_array(x), as_array(weights)
    if weights.shape != x.shape:
        weights = np.broadcast_to(weights.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)), x.shape)
    return total(x * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


def var(
    x: Array, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False, correction: int = 0
) -> Array:
    squares = (cast(x, dtype or x.dtype) - mean(x, axis, dtype, keepdims=True)) ** 2
    return total(squares, axis, keepdims=keepdims) / max(_count(x, axis) - (ddof or correction), 0)


def cov(x: Array, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    x = cast(np.atleast_2d(x if rowvar or x.ndim == 1 else x.T), np.float64)
    centred = x - mean(x, 1, keepdims=True)
    return np.squeeze(centred @ centred.T / (x.shape[1] - (int(not bias) if ddof is None else ddof)))


def any_of(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce(Sum, cast(x, bool), axis, keepdims=keepdims)


def _extreme(kind: type[Reduce]) -> Callable[..., Array]:
    def extreme(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        return _reduce(kind, x, axis, keepdims=keepdims)

    return extreme


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: total,
    np.prod: prod,
    np.mean: mean,
    np.average: average,
    np.var: var,
    np.std: lambda *args, **kwargs: root(var(*args, **kwargs)),
    np.cov: cov,
    np.nansum: lambda x, axis=None, *, keepdims=False: total(x, axis, keepdims=keepdims, where=x == x),
    np.nanmean: lambda x, axis=None, *, keepdims=False: mean(x, axis, keepdims=keepdims, where=x == x),
    np.trace: lambda x, offset=0, axis1=0, axis2=1: total(np.diagonal(x, offset, axis1, axis2), -1),
    **dict.fromkeys((np.max, np.amax), _extreme(Max)),
    **dict.fromkeys((np.min, np.amin), _extreme(Min)),
    np.ptp: lambda x, axis=None, *, keepdims=False: x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims),
    np.any: any_of,
    np.all: lambda x, axis=None, *, keepdims=False: ~any_of(~cast(x, bool), axis, keepdims=keepdims),
    np.count_nonzero: lambda x, axis=None, *, keepdims=False: total(x != 0, axis, keepdims=keepdims),
}
