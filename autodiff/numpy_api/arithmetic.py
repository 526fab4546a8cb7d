"""Functions of each element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.ops.base import as_array
from autodiff.ops.elementwise import UFUNCS, Ufunc, Where, cast
from autodiff.tensor import Array


def promote(*arrays: Array) -> list[Array]:
    dtype = np.result_type(*(x if type(x) in (int, float) else as_array(x).dtype for x in arrays))
    return [cast(x, dtype) for x in arrays]


def where(condition: Array, x: Array, y: Array) -> Array:
    return Where()(cast(condition, bool), *promote(x, y))


def power(x: Array, y: Array) -> Array:
    """Small whole powers become products, which are exact and vectorise."""
    if type(y) in (int, float) and y in (1, 2, 3, 4):
        x = promote(x, y)[0]
        return x if y == 1 else x * x * x if y == 3 else power(x * x, y // 2)
    return Ufunc("power")(x, y)


def clip(x: Array, min: Array = None, max: Array = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{ufunc: Ufunc(name) for name, ufunc in UFUNCS.items()},
    np.where: where,
    np.power: power,
    np.clip: clip,
    np.astype: cast,
    np.greater: lambda x, y: np.less(y, x),
    np.greater_equal: lambda x, y: np.less_equal(y, x),
    np.square: lambda x: x * x,
    np.logical_and: lambda x, y: cast(x, bool) & cast(y, bool),
    np.logical_or: lambda x, y: cast(x, bool) | cast(y, bool),
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < np.inf,
}
