"""Operations with several results. A node has one, so it holds them all, and `Pick` takes each out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.ops.base import OBJECT, Cotangent, Op, Type
from autodiff.tensor import Array, Shape, Tensor


class Results(tuple):
    """The value of a packed node."""

    shape, dtype = (), OBJECT


class Parts(dict[int, Cotangent]):
    """The cotangent of a packed node: that of each result that has one, with its mask."""


class Packed(Op):
    """`evaluate` and `batch` return `Results`, and `backward` is given `Parts`."""

    def types(self, *operands: Any) -> list[Type]:
        raise NotImplementedError

    def infer(self, *operands: Any) -> Type:
        return (), OBJECT

    def apply(self, *operands: Array) -> Results:
        packed = self(*operands)
        return Results(Pick(i, shape, dtype.name)(packed) for i, (shape, dtype) in enumerate(self.types(*operands)))


@dataclass(frozen=True)
class Pick(Op):
    index: int
    shape: Shape
    dtype: str

    def record(self, operands: tuple[Tensor, ...]) -> Tensor:
        results = operands[0].value
        return Tensor(self, operands, *self.infer(), None if results is None else results[self.index])

    def infer(self, *operands: Any) -> Type:
        return self.shape, np.dtype(self.dtype)

    def evaluate(self, results: Results) -> Array:
        return results[self.index]

    def batch(self, size: int, batched: Sequence[bool], results: Results) -> Array:
        return results[self.index]

    def backward(
        self, positions: Sequence[int], cotangent: Array, mask: Array | None, result: Array, operands: Sequence[Array]
    ) -> list[Cotangent]:
        return [(Parts({self.index: (cotangent, mask)}), None)]
