"""Products of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.numpy_api.arithmetic import promote
from autodiff.ops.contract import Contract
from autodiff.ops.shape import broadcast
from autodiff.tensor import Array


def dot(x: Array, y: Array) -> Array:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        return x * y
    left, free = tuple(range(x.ndim)), tuple(range(x.ndim, x.ndim + y.ndim - 1))
    return Contract(left, (*free[:-1], left[-1], *free[-1:]), left[:-1] + free)(x, y)


def matmul(x: Array, y: Array) -> Array:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        raise ValueError("@ needs arrays of at least one axis: multiply by a scalar with *")
    if x.ndim == 1 or y.ndim <= 2:
        return dot(x, y)
    stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    labels = tuple(range(3, 3 + len(stack)))
    x, y = broadcast(x, stack + x.shape[-2:]), broadcast(y, stack + y.shape[-2:])
    return Contract((*labels, 0, 1), (*labels, 1, 2), (*labels, 0, 2))(x, y)


FUNCTIONS: dict[Any, Callable[..., Any]] = {np.dot: dot, np.matmul: matmul}
