"""Primitives in which the order of the elements along an axis matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.ops.base import Op, Routing, Type
from autodiff.tensor import Array


@dataclass(frozen=True)
class Cumsum(Routing):
    axis: int

    def infer(self, x: Array) -> Type:
        return x.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return np.cumsum(x, self.axis, x.dtype)

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return Cumsum(self.axis + 1)(x)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return np.flip(self(np.flip(cotangent, self.axis)), self.axis)


@dataclass(frozen=True)
class Argsort(Op):
    """Stable, so that ties are broken alike everywhere."""

    axis: int

    def infer(self, x: Array) -> Type:
        return x.shape, np.dtype(np.int64)

    def evaluate(self, x: Array) -> Array:
        return np.argsort(x, self.axis, kind="stable")

    def batch(self, size: int, batched: Sequence[bool], x: Array) -> Array:
        return Argsort(self.axis + 1)(x)
