"""Functions of each element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.ops.base import as_array, promotes_as
from autodiff.ops.elementwise import UFUNCS, Copy, Logaddexp, Ufunc, Where, cast
from autodiff.tensor import Array

POWER = Ufunc("power")


def promote(*arrays: Array) -> list[Array]:
    dtype = np.result_type(*map(promotes_as, arrays))
    return [cast(x, dtype) for x in arrays]


def inexact(x: Array) -> Array:
    x = as_array(x)
    return x if x.dtype.kind == "f" else cast(x, np.float64)


def astype(x: Array, dtype: Any, copy: bool = True) -> Array:
    return Copy()(x) if x.dtype == dtype else cast(x, dtype)


def where(condition: Array, x: Array = None, y: Array = None) -> Array:
    if x is None and y is None:
        return np.nonzero(condition)
    return Where()(cast(condition, bool), *promote(x, y))


def select(conditions: Any, choices: Any, default: Array = 0) -> Array:
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        default = np.where(condition, choice, default)
    return default


def power(x: Array, y: Array) -> Array:
    """Small whole powers become products, which vectorise."""
    if type(y) in (int, float):
        if y in (1, 2, 3, 4):
            x = x if x.dtype.kind == "f" else promote(x, y)[0]
            return x if y == 1 else x * x if y == 2 else x * x * x if y == 3 else power(x * x, 2)
        if y in (0.5, -1) and x.dtype.kind == "f":
            return np.sqrt(x) if y == 0.5 else 1 / x
    return POWER(x, y)


def root(x: Array, degree: float = 2) -> Array:
    """The root of a sum of powers, with slope 0 where that is 0."""
    nothing = x == 0
    return (x + nothing) ** (1 / degree) * ~nothing


def clip(x: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    for limit, bound in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        x = x if bound is None else limit(x, bound)
    return x


def round_to(x: Array, decimals: int = 0) -> Array:
    if x.dtype.kind != "f" and decimals >= 0:
        return x
    scale = 10.0 ** abs(decimals)
    return cast(np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale, x.dtype)


def sinc(x: Array) -> Array:
    y = np.pi * x
    near = abs(y) < 1e-2  # where the quotient's derivatives lose their digits
    square, apart = y * y, np.where(near, 1, y)
    return np.where(near, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(apart) / apart)


def nan_to_num(x: Array, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return select([x != x, x == np.inf, x == -np.inf], fills, x)


def isclose(x: Array, y: Array, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    return (abs(np.subtract(x, y)) <= atol + rtol * np.abs(y)) & np.isfinite(y) | np.equal(x, y)


def polyval(coefficients: Array, x: Array) -> Array:
    return functools.reduce(lambda total, c: total * x + c, as_array(coefficients), np.zeros_like(x))


def _cosine_of(sine: Array) -> Array:
    return np.sqrt((1 - sine) * (1 + sine))


_OF_FLOATS: dict[Any, Callable[[Array], Array]] = {
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arctan: lambda x: np.arctan2(x, 1),
    np.arcsin: lambda x: np.arctan2(x, _cosine_of(x)),
    np.arccos: lambda x: np.arctan2(_cosine_of(x), x),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) * 0.5,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) * 0.5,
    np.arccosh: lambda x: np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) * 0.5,
    np.exp2: lambda x: 2.0**x,
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.fabs: np.absolute,
    np.sinc: sinc,
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
}

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{ufunc: Ufunc(name) for name, ufunc in UFUNCS.items()},
    **{function: lambda x, formula=formula: formula(inexact(x)) for function, formula in _OF_FLOATS.items()},
    **dict.fromkeys((np.copy, np.positive, np.conjugate), lambda x: Copy()(x)),
    **dict.fromkeys((np.round, np.around), round_to),
    np.astype: astype,
    np.real: lambda x: x,
    np.result_type: lambda *xs: np.result_type(*(promotes_as(x) if hasattr(x, "weak") else x for x in xs)),
    np.where: where,
    np.select: select,
    np.power: power,
    np.float_power: lambda x, y: cast(x, np.float64) ** cast(y, np.float64),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: cast(1 / x, x.dtype),
    np.clip: clip,
    np.fmax: lambda x, y: np.maximum(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y)),
    np.fmin: lambda x, y: np.minimum(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y)),
    np.heaviside: lambda x, at_zero: np.where(np.equal(x, 0), at_zero, np.maximum(np.sign(inexact(x)), 0)),
    np.logaddexp: lambda x, y: Logaddexp()(*map(inexact, promote(x, y))),
    np.nan_to_num: nan_to_num,
    np.polyval: polyval,
    np.greater: lambda x, y: np.less(y, x),
    np.greater_equal: lambda x, y: np.less_equal(y, x),
    np.logical_and: lambda x, y: cast(x, bool) & cast(y, bool),
    np.logical_or: lambda x, y: cast(x, bool) | cast(y, bool),
    np.logical_xor: lambda x, y: cast(x, bool) ^ cast(y, bool),
    np.logical_not: lambda x: ~cast(x, bool),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.isclose: isclose,
    np.iscomplexobj: lambda x: False,
    np.array_equal: lambda x, y: np.shape(x) == np.shape(y) and np.all(np.equal(x, y)),
    np.allclose: lambda *args, **kwargs: np.all(isclose(*args, **kwargs)),
}
