"""Functions that rearrange, join or make arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autodiff.numpy_api.arithmetic import promote
from autodiff.ops import shape as ops
from autodiff.ops.base import as_array
from autodiff.tensor import Array, Shape


def _as_shape(shape: Any) -> Shape:
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)


def reshape(x: Array, shape: Any) -> Array:
    shape = _as_shape(shape)
    rest = -math.prod(shape)
    return ops.reshape(x, [x.size // rest if size == -1 else size for size in shape])


def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    return ops.transpose(x, range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim))


def moveaxis(x: Array, source: Any, destination: Any) -> Array:
    moved = dict(zip(normalize_axis_tuple(destination, x.ndim), normalize_axis_tuple(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    return ops.transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(x.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return ops.transpose(x, axes)


def _reshaping(function: Callable[..., np.ndarray]) -> Callable[..., Array]:
    """A function that only changes the shape: NumPy works out the new one, on an array that takes no memory."""
    return lambda x, *args, **kwargs: ops.reshape(x, function(np.broadcast_to(0, x.shape), *args, **kwargs).shape)


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    parts = promote(*map(as_array, arrays))
    return parts[0] if len(parts) == 1 else ops.Concatenate(normalize_axis_index(axis, parts[0].ndim))(*parts)


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([np.expand_dims(x, axis) for x in arrays], axis)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.reshape: reshape,
    np.transpose: transpose,
    np.moveaxis: moveaxis,
    np.swapaxes: swapaxes,
    np.concatenate: concatenate,
    np.stack: stack,
    np.squeeze: _reshaping(np.squeeze),
    np.expand_dims: _reshaping(np.expand_dims),
    np.ravel: lambda x: ops.reshape(x, [x.size]),
    np.broadcast_to: lambda x, shape: ops.broadcast(x, _as_shape(shape)),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.zeros_like: lambda x, dtype=None: np.zeros(x.shape, dtype or x.dtype),
    np.ones_like: lambda x, dtype=None: np.ones(x.shape, dtype or x.dtype),
}
