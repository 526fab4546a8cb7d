"""Convolution and pooling of (..., height, width, channel) arrays."""

import math

import numpy as np

from autodiff.ops.base import as_array
from autodiff.ops.shape import Windows
from autodiff.tensor import Array

Pair = int | tuple[int, int]


def _pair(value: Pair) -> tuple[int, ...]:
    pair = tuple(np.broadcast_to(value, 2).tolist())
    if min(pair) < 1:
        raise ValueError(f"a window's size and stride must be positive, not {value}")
    return pair


def _windows(x: Array, size: Pair, stride: Pair, padding: str, fill: float = 0) -> Array:
    """(..., row, column, window row, window column, channel). Where "same" padding is odd, the extra goes last."""
    x, sizes, steps = as_array(x), _pair(size), _pair(stride)
    if x.ndim < 3:
        raise ValueError(f"an image has the axes (height, width, channel), not the shape {x.shape}")
    if str(padding).lower() == "same":
        totals = [
            max((n - 1) // step * step + k - n, 0) for n, k, step in zip(x.shape[-3:-1], sizes, steps, strict=True)
        ]
        widths = [(0, 0)] * (x.ndim - 3) + [(total // 2, total - total // 2) for total in totals] + [(0, 0)]
        x = np.pad(x, widths, constant_values=fill)
    elif str(padding).lower() != "valid":
        raise ValueError(f'padding is "same" or "valid", not {padding!r}')
    return np.moveaxis(Windows((x.ndim - 3, x.ndim - 2), sizes, steps)(x), -3, -1)


def conv2d(x: Array, kernel: Array, stride: Pair = 1, padding: str = "same") -> Array:
    """Cross-correlation with a (height, width, channels in, channels out) kernel."""
    if kernel.ndim != 4 or x.shape[-1:] != kernel.shape[2:3]:
        raise ValueError(f"an image of shape {x.shape} needs a (height, width, in, out) kernel, not {kernel.shape}")
    windows, depth = _windows(x, kernel.shape[:2], stride, padding), math.prod(kernel.shape[:3])
    patches = windows.reshape(*windows.shape[:-3], depth)  # the one copy, which the kernel's gradient uses too
    return np.tensordot(patches, kernel.reshape(depth, kernel.shape[3]), 1)


def max_pool(x: Array, size: Pair = 2, stride: Pair | None = None, padding: str = "valid") -> Array:
    """`stride` defaults to `size`."""
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _windows(x, size, stride or size, padding, lowest).max((-3, -2))


def avg_pool(x: Array, size: Pair = 2, stride: Pair | None = None, padding: str = "valid") -> Array:
    """`stride` defaults to `size`. Padding does not count towards a mean."""
    sums = _windows(x, size, stride or size, padding).sum((-3, -2))
    return sums / _windows(np.ones((*x.shape[-3:-1], 1), sums.dtype), size, stride or size, padding).sum((-3, -2))
