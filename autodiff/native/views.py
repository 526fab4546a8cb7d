"""Where a node's elements lie. Reshaping, transposing, slicing and broadcasting change only that, and move nothing."""

import math
from typing import NamedTuple

from autodiff.ops.base import Op
from autodiff.ops.elementwise import Barrier
from autodiff.ops.shape import Broadcast, Reshape, Slice, Transpose, Windows
from autodiff.tensor import Shape, Tensor

VIEWING = (Broadcast, Reshape, Slice, Transpose, Windows, Barrier)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) if size != 1 else 0 for axis, size in enumerate(shape))


class View(NamedTuple):
    """Elements of the buffer of `base`. Strides count elements, and are 0 along axes of size 1."""

    base: Tensor
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, node: Tensor) -> "View":
        return cls(node, node.shape, dense_strides(node.shape))

    @property
    def is_dense(self) -> bool:
        return self.strides == dense_strides(self.shape) or 0 in self.shape

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its buffer, in order."""
        return self.is_dense and math.prod(self.shape) == self.base.size

    def _with(self, shape: Shape, strides: list[int], offset: int = 0) -> "View":
        tidy = tuple(stride if size != 1 else 0 for size, stride in zip(shape, strides, strict=True))
        return View(self.base, shape, tidy, self.offset + offset)

    def broadcast(self, shape: Shape) -> "View":
        return self._with(shape, [*[0] * (len(shape) - len(self.shape)), *self.strides])

    def reshape(self, shape: Shape) -> "View | None":
        """None where no strides can describe it."""
        if self.is_dense:
            return self._with(shape, list(dense_strides(shape)))
        old = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, left, stride = [], 1, 0  # of the evenly spaced run that is being dealt out, from the last axis
        for size in reversed(shape):
            while left % size:
                more, step = old.pop()
                if left > 1 and step != stride * left:
                    return None
                left, stride = left * more, stride if left > 1 else step
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._with(shape, strides[::-1])

    def through(self, op: Op, shape: Shape) -> "View | None":
        """The view after one of the VIEWING primitives, whose result has `shape`."""
        match op:
            case Transpose(axes):
                return self._with(shape, [self.strides[axis] for axis in axes])
            case Slice(starts, steps):
                strides = [stride * step for stride, step in zip(self.strides, steps, strict=True)]
                return self._with(shape, strides, sum(map(math.prod, zip(self.strides, starts, strict=True))))
            case Windows(axes, _, steps):
                apart = dict(zip(axes, steps, strict=True))
                strides = [stride * apart.get(axis, 1) for axis, stride in enumerate(self.strides)]
                return self._with(shape, strides + [self.strides[axis] for axis in axes])
            case Broadcast():
                return self.broadcast(shape)
        return self.reshape(shape)
