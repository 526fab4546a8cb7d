"""`np.linalg`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autodiff.errors import TraceError
from autodiff.numpy_api.arithmetic import inexact, promote, root
from autodiff.ops.base import as_array
from autodiff.ops.linalg import Cholesky, Slogdet, Solve, identity
from autodiff.ops.shape import broadcast
from autodiff.tensor import Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last two axes must be a square, not those of shape {a.shape}")
    return inexact(a)


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """Its gradient at zero is zero."""
    x = inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    if ord is None or ord == ("fro" if len(axes) == 2 else 2):
        return root(np.sum(x * x, axes, keepdims=keepdims))
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = np.sum(abs(x), axes[0 if ord in (1, -1) else 1], keepdims=True)
        return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str):
        raise TraceError(f"the norm {ord!r} of {len(axes)} axes cannot be traced: use 'fro', 1 or np.inf")
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axes, x.dtype, keepdims=keepdims)
    return root(np.sum(abs(x) ** ord, axes, keepdims=keepdims), ord)


def solve(a: Array, b: Array) -> Array:
    a, b = promote(_square(as_array(a)), inexact(b))
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"cannot solve a matrix of shape {a.shape} for shape {b.shape}")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return Solve()(broadcast(a, stack + a.shape[-2:]), broadcast(b, stack + b.shape[-2:]))


def inv(a: Array) -> Array:
    a = _square(a)
    return Solve()(a, identity(a))


def cholesky(a: Array, upper: bool = False) -> Array:
    a = _square(a)
    return Cholesky()(a.mT).mT if upper else Cholesky()(a)


def slogdet(a: Array) -> SlogdetResult:
    both = Slogdet()(_square(a))
    return SlogdetResult(np.sign(both[..., 0]), both[..., 1])


def det(a: Array) -> Array:
    a = _square(a)
    if a.shape[-1] == 2:  # written out, small determinants have a gradient at singular matrices too
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    if a.shape[-1] == 3:
        return np.sum(a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :]), -1)
    sign, size = slogdet(a)
    return sign * np.exp(size)


def matrix_power(a: Array, n: int) -> Array:
    if n <= 0:
        return matrix_power(inv(a), -n) if n else identity(a)
    squares = [a]
    for _ in range(int(n).bit_length() - 1):
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(np.matmul, [square for bit, square in enumerate(squares) if n >> bit & 1])


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.linalg.norm: norm,
    np.linalg.matmul: np.matmul,
    np.linalg.solve: solve,
    np.linalg.inv: inv,
    np.linalg.cholesky: cholesky,
    np.linalg.slogdet: slogdet,
    np.linalg.det: det,
    np.linalg.matrix_power: matrix_power,
}
