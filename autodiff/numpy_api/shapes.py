"""Functions that rearrange or make arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.ops import shape as ops
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.tensor import Array, Shape, Tensor


def _as_shape(shape: Any) -> Shape:
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)


def reshape(x: Array, shape: Any, order: str = "C") -> Array:
    shape = np.broadcast_to(0, x.shape).reshape(_as_shape(shape)).shape
    return ops.reshape(x.T, shape[::-1]).T if order == "F" else ops.reshape(x, shape)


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


def flip(x: Array, axis: Any = None) -> Array:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    *stack, rows, columns = x.shape
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    return ops.reshape(x, (*stack, rows * columns))[..., start :: columns + 1][..., :count]


def diag(x: Array, k: int = 0) -> Array:
    if x.ndim == 2:
        return diagonal(x, k)
    (count,) = x.shape
    size = count + abs(k)
    place = ops.Slice((k if k >= 0 else -k * size,), (size + 1,), (count,))
    return ops.reshape(ops.Unslice(place, (size * size,))(x), (size, size))


def _lower(x: Array, k: int) -> np.ndarray:
    return np.tri(x.shape[-2], x.shape[-1], k, np.bool_)


def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    sizes = _as_shape(window_shape)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return ops.Windows(axes, sizes, (1,) * len(sizes))(x)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(ops.broadcast(as_array(x), shape) for x in arrays)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    grids = broadcast_arrays(*(np.reshape(x, [-1] + [1] * (len(arrays) - 1 - i)) for i, x in enumerate(arrays)))
    return tuple(swapaxes(x, 0, 1) for x in grids) if indexing == "xy" and len(arrays) > 1 else grids


def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    span = np.subtract(stop, start) * 1.0
    return start + np.multiply.outer(np.linspace(0, 1, num, endpoint, dtype=span.dtype), span)


def full_like(x: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    shape, value = x.shape if shape is None else _as_shape(shape), cast(fill_value, dtype or x.dtype)
    return ops.broadcast(value, shape) if type(value) is Tensor else np.full(shape, value)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.reshape: reshape,
    np.ravel: lambda x, order="C": reshape(x, x.size, order),
    **{f: _reshaping(f) for f in (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    np.transpose: transpose,
    np.moveaxis: moveaxis,
    np.swapaxes: swapaxes,
    np.matrix_transpose: lambda x: swapaxes(x, -1, -2),
    np.flip: flip,
    np.flipud: lambda x: flip(x, 0),
    np.fliplr: lambda x: flip(x, 1),
    np.diagonal: diagonal,
    np.diag: diag,
    np.tril: lambda x, k=0: np.where(_lower(x, k), x, x.dtype.type(0)),
    np.triu: lambda x, k=0: np.where(_lower(x, k - 1), x.dtype.type(0), x),
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
    np.broadcast_to: lambda x, shape: ops.broadcast(x, _as_shape(shape)),
    np.broadcast_arrays: broadcast_arrays,
    np.meshgrid: meshgrid,
    np.linspace: linspace,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: x.size if axis is None else x.shape[axis],
    np.full_like: full_like,
    np.zeros_like: lambda x, dtype=None, *, shape=None: full_like(x, 0, dtype, shape=shape),
    np.empty_like: lambda x, dtype=None, *, shape=None: full_like(x, 0, dtype, shape=shape),
    np.ones_like: lambda x, dtype=None, *, shape=None: full_like(x, 1, dtype, shape=shape),
}
