"""NumPy's functions on traced values, composed from the primitives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.errors import TraceError
from autodiff.numpy_api import arithmetic, indexing, joining, linalg, ordered, products, reductions, shapes
from autodiff.ops.base import as_array
from autodiff.tensor import Array

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    function: traced
    for family in (arithmetic, indexing, joining, linalg, ordered, products, reductions, shapes)
    for function, traced in family.FUNCTIONS.items()
}

_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}

_INSTEAD = {
    **dict.fromkeys(("put", "copyto", "place", "putmask", "fill_diagonal", "put_along_axis"), "x = ad.at(x)[i].set(y)"),
    **dict.fromkeys(("add.at", "bincount"), "x = ad.at(x)[i].add(y)"),
    **dict.fromkeys(("lstsq", "pinv"), "np.linalg.solve(a.T @ a, a.T @ b)"),
    "apply_along_axis": "ad.vmap",
    "piecewise": "np.where",
    "partition": "np.sort",
    "nanmax": "np.max(np.where(np.isnan(x), -np.inf, x))",
    "nanmin": "np.min(np.where(np.isnan(x), np.inf, x))",
    "vector_norm": "np.linalg.norm",
    "cumulative_sum": "np.cumsum",
    "gradient": "np.diff",
    "insert": "np.concatenate",
}


def _outer(ufunc: np.ufunc, x: Array, y: Array) -> Array:
    return ufunc(as_array(x)[(..., *[None] * np.ndim(y))], y)


def implementation(function: Any, method: str = "__call__") -> Callable[..., Any]:
    """The traced form of a NumPy function, or of a method of a ufunc."""
    if method == "__call__" and function in FUNCTIONS:
        return FUNCTIONS[function]
    if method == "outer":
        return functools.partial(_outer, function)
    if method == "reduce" and function in _REDUCTIONS:
        return lambda x, axis=0, keepdims=False: _REDUCTIONS[function](x, axis, keepdims=keepdims)
    if method == "accumulate" and function in (np.add, np.multiply):
        return lambda x, axis=0: (np.cumsum if function is np.add else np.cumprod)(x, axis)
    if method == "accumulate" and function in (np.maximum, np.minimum, np.logaddexp):
        return functools.partial(ordered.accumulate, function)
    name = f"{function.__name__}.{method}".removesuffix(".__call__")
    instead = _INSTEAD.get(name, "simpler NumPy functions, or give it a derivative with ad.custom_vjp")
    raise TraceError(f"{name} cannot be traced: use {instead}")
