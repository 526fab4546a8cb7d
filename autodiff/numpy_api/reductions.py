"""Functions that combine elements along axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.ops.elementwise import cast
from autodiff.ops.reduce import Max, Min, Reduce, Sum
from autodiff.ops.shape import reshape
from autodiff.tensor import Array


def _axes(x: Array, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduce(kind: type[Reduce], x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    op = kind(_axes(x, axis))
    result = op(x) if op.axes else x
    return reshape(result, op.kept(x.shape)) if keepdims else result


def total(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    dtype = dtype or (x.dtype if x.dtype.kind == "f" else np.empty(0, x.dtype).sum().dtype)
    return _reduce(Sum, cast(x, dtype), axis, keepdims=keepdims)


def mean(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return total(x, axis, keepdims=keepdims) / math.prod(x.shape[i] for i in _axes(x, axis))


def var(x: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    count = math.prod(x.shape[i] for i in _axes(x, axis))
    return total((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims) / (count - ddof)


def any_of(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce(Sum, cast(x, bool), axis, keepdims=keepdims)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: total,
    np.mean: mean,
    np.var: var,
    np.std: lambda *args, **kwargs: np.sqrt(var(*args, **kwargs)),
    np.max: functools.partial(_reduce, Max),
    np.min: functools.partial(_reduce, Min),
    np.any: any_of,
    np.all: lambda x, *args, **kwargs: ~any_of(~cast(x, bool), *args, **kwargs),
}
