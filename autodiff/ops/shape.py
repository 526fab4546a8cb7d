"""Primitives that rearrange elements."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.ops.base import Routing, Type, with_batch
from autodiff.tensor import Array, Shape


def reshape(x: Array, shape: Sequence[int]) -> Array:
    return x if x.shape == tuple(shape) else Reshape(tuple(shape))(x)


def transpose(x: Array, axes: Sequence[int]) -> Array:
    return x if list(axes) == sorted(axes) else Transpose(tuple(axes))(x)


def broadcast(x: Array, shape: Sequence[int]) -> Array:
    return x if x.shape == tuple(shape) else Broadcast(tuple(shape))(x)


def align(x: Array, rank: int) -> Array:
    """A batched array with ones after its batch axis, so that each sample has `rank` axes."""
    return reshape(x, (x.shape[0], *[1] * (rank + 1 - x.ndim), *x.shape[1:]))


def unbroadcast(x: Array, shape: Shape) -> Array:
    """Sums `x` over the axes that broadcasting `shape` to it would add or stretch."""
    if x.shape == shape:
        return x
    added = x.ndim - len(shape)
    axes = tuple(axis for axis, size in enumerate(x.shape) if axis < added or size != shape[axis - added])
    return reshape(x.sum(axes), shape)


@dataclass(frozen=True)
class Reshape(Routing):
    shape: Shape
    is_view = True

    def infer(self, x: Array) -> Type:
        if math.prod(self.shape) != x.size:
            raise ValueError(f"cannot reshape an array of shape {x.shape} to {self.shape}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return reshape(x, (size, *self.shape))

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return reshape(cotangent, x.shape)


@dataclass(frozen=True)
class Transpose(Routing):
    axes: tuple[int, ...]
    is_view = True

    def infer(self, x: Array) -> Type:
        return tuple(x.shape[axis] for axis in self.axes), x.dtype

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.axes)

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return transpose(x, (0, *(axis + 1 for axis in self.axes)))

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return transpose(cotangent, [self.axes.index(axis) for axis in range(x.ndim)])


@dataclass(frozen=True)
class Broadcast(Routing):
    shape: Shape

    def infer(self, x: Array) -> Type:
        if np.broadcast_shapes(x.shape, self.shape) != self.shape:
            raise ValueError(f"cannot broadcast an array of shape {x.shape} to {self.shape}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        if x.size == 1 and x.ndim <= len(self.shape):  # the gradient of a sum: this takes a third of NumPy's time
            return np.ndarray(self.shape, x.dtype, x.tobytes(), 0, (0,) * len(self.shape))
        return np.broadcast_to(x, self.shape)

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return broadcast(align(x, len(self.shape)), (size, *self.shape))

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return unbroadcast(cotangent, x.shape)


@dataclass(frozen=True)
class Slice(Routing):
    """Along each axis, `shape` elements from `starts` on, `steps` apart."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]
    shape: Shape
    is_view = selects = True

    @classmethod
    def along(cls, shape: Shape, axis: int, start: int, count: int) -> "Slice":
        starts = tuple(start if i == axis else 0 for i in range(len(shape)))
        return cls(starts, (1,) * len(shape), (*shape[:axis], count, *shape[axis + 1 :]))

    def batched(self, size: int) -> "Slice":
        return Slice((0, *self.starts), (1, *self.steps), (size, *self.shape))

    def infer(self, x: Array) -> Type:
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        rest = x[(*map(slice, self.starts, (None,) * x.ndim, self.steps), ...)]
        return rest[(*map(slice, self.shape), ...)]

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return self.batched(size)(x)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return Unslice(self, x.shape)(cotangent)


@dataclass(frozen=True)
class Unslice(Routing):
    """Zeros of `shape`, with the operand at `place`."""

    place: Slice
    shape: Shape

    def infer(self, x: Array) -> Type:
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        result = np.zeros(self.shape, x.dtype)
        self.place.evaluate(result)[...] = x
        return result

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return Unslice(self.place.batched(size), (size, *self.shape))(x)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return self.place(cotangent)


@dataclass(frozen=True)
class Windows(Routing):
    """The sliding windows of `sizes` along `axes`, `steps` apart. A window's own axes come last."""

    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    steps: tuple[int, ...]

    def batched(self) -> "Windows":
        return dataclasses.replace(self, axes=tuple(axis + 1 for axis in self.axes))

    def infer(self, x: Array) -> Type:
        shape = list(x.shape)
        for axis, size, step in zip(self.axes, self.sizes, self.steps, strict=True):
            if size > shape[axis]:
                raise ValueError(f"a window of {self.sizes} does not fit in an array of shape {x.shape}")
            shape[axis] = (shape[axis] - size) // step + 1
        return (*shape, *self.sizes), x.dtype

    def evaluate(self, x: Array, writeable: bool = False) -> Array:
        steps = dict(zip(self.axes, self.steps, strict=True))
        every = np.lib.stride_tricks.sliding_window_view(x, self.sizes, self.axes, writeable=writeable)
        return every[tuple(slice(None, None, steps.get(axis)) for axis in range(x.ndim))]

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return self.batched()(x)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return Unwindow(self, x.shape)(cotangent)


@dataclass(frozen=True)
class Unwindow(Routing):
    """Zeros of `shape`, with the operand's windows added at `place`."""

    place: Windows
    shape: Shape

    def infer(self, x: Array) -> Type:
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        result = np.zeros(self.shape, x.dtype)
        windows = self.place.evaluate(result, writeable=True)
        for offset in np.ndindex(self.place.sizes):  # windows overlap, but not at one offset
            windows[(..., *offset)] += x[(..., *offset)]
        return result

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return Unwindow(self.place.batched(), (size, *self.shape))(x)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return self.place(cotangent)


@dataclass(frozen=True)
class Concatenate(Routing):
    axis: int

    def places(self, parts: Sequence[Array]) -> list[Slice]:
        """Where each part lies in the result."""
        places, start = [], 0
        for part in parts:
            places.append(Slice.along(part.shape, self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        return places

    def infer(self, *parts: Array) -> Type:
        others = {(part.shape[: self.axis], part.shape[self.axis + 1 :], part.ndim) for part in parts}
        if len(others) > 1:
            raise ValueError(f"cannot join shapes {[part.shape for part in parts]} along axis {self.axis}")
        before, after, _ = others.pop()
        return (*before, sum(part.shape[self.axis] for part in parts), *after), parts[0].dtype

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def batch(self, size: int, batched: Sequence[bool], *parts: Array) -> Array:
        return Concatenate(self.axis + 1)(*with_batch(size, batched, parts))

    def vjp(self, position: int, cotangent: Array, result: Array, *parts: Array) -> Array:
        start = sum(part.shape[self.axis] for part in parts[:position])
        return Slice.along(cotangent.shape, self.axis, start, parts[position].shape[self.axis])(cotangent)
