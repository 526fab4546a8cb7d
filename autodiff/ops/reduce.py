"""Primitives that combine the elements along some axes, which the result lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from autodiff.ops.base import Cotangent, Op, Routing, Type
from autodiff.ops.shape import broadcast, reshape
from autodiff.tensor import Array, Shape


@dataclass(frozen=True)
class Reduce(Op):
    axes: tuple[int, ...]
    combine: ClassVar[np.ufunc]

    def kept(self, shape: Shape) -> Shape:
        """The result's shape with `keepdims`."""
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(shape))

    def infer(self, x: Array) -> Type:
        if self.combine.identity is None and any(x.shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"an empty axis has no {self.combine.__name__}")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes), x.dtype

    def evaluate(self, x: Array) -> Array:
        return self.combine.reduce(x, self.axes, x.dtype)

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return type(self)(tuple(axis + 1 for axis in self.axes))(x)


class Sum(Routing, Reduce):
    combine = np.add

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return broadcast(reshape(cotangent, self.kept(x.shape)), x.shape)


class Extreme(Reduce):
    """Elements that tie share the cotangent equally."""

    selects = True

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        kept = self.kept(x.shape)
        winners = x == reshape(result, kept)
        return np.where(winners, reshape(cotangent / Sum(self.axes)(winners.astype(x.dtype)), kept), 0)

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, x: Array) -> Cotangent:
        kept = self.kept(x.shape)
        reached = reshape(broadcast(mask, result.shape), kept) & (x == reshape(result, kept))
        return self.vjp(position, cotangent, result, x), reached


class Max(Extreme):
    combine = np.maximum


class Min(Extreme):
    combine = np.minimum
