"""Primitives on stacks of square matrices, which LAPACK computes. Their operands have the same stack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.ops.base import Cotangent, Op, Type, with_batch
from autodiff.ops.shape import broadcast, reshape
from autodiff.tensor import Array


def identity(like: Array) -> Array:
    return broadcast(np.eye(like.shape[-1], dtype=like.dtype), like.shape)


class OnMatrices(Op):
    def infer(self, *operands: Array) -> Type:
        return operands[-1].shape, operands[-1].dtype

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Array:
        return self(*with_batch(size, batched, operands))

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, *operands: Array) -> Cotangent:
        stack = operands[0].shape[:-2]
        reached = reshape(np.any(broadcast(mask, result.shape), tuple(range(len(stack), result.ndim))), (*stack, 1, 1))
        found: Array = self.vjp(position, cotangent, result, *operands)
        return np.where(reached, found, 0), reached


@dataclass(frozen=True)
class Solve(OnMatrices):
    """The matrix x of `a @ x = b`."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.linalg.solve(a, b)

    def batch(self, size: int, batched: Sequence[bool], a: Array, b: Array) -> Array:
        if batched[0]:
            return super().batch(size, batched, a, b)
        columns = np.moveaxis(b, 0, -1)  # the samples share one factorisation
        solved = self(a, reshape(columns, (*b.shape[1:-1], b.shape[-1] * size)))
        return np.moveaxis(reshape(solved, columns.shape), -1, 0)

    def backward(
        self, positions: Sequence[int], cotangent: Array, mask: Array | None, result: Array, operands: Sequence[Array]
    ) -> list[Cotangent]:
        if mask is not None or len(positions) == 1:
            return super().backward(positions, cotangent, mask, result, operands)
        by_b = self.vjp(1, cotangent, result, *operands)
        return [(-by_b @ result.mT, None), (by_b, None)]

    def vjp(self, position: int, cotangent: Array, result: Array, a: Array, b: Array) -> Array:
        by_b = self(a.mT, cotangent)
        return by_b if position else -by_b @ result.mT


@dataclass(frozen=True)
class Cholesky(OnMatrices):
    """As in NumPy it reads only the lower triangle, so the gradient is zero above the diagonal."""

    def evaluate(self, a: Array) -> Array:
        return np.linalg.cholesky(a)

    def vjp(self, position: int, cotangent: Array, result: Array, a: Array) -> Array:
        size = a.shape[-1]
        lower = np.tri(size, dtype=a.dtype) - np.eye(size, dtype=a.dtype) / 2
        upper = result.mT
        both = Solve()(upper, Solve()(upper, upper @ cotangent * lower).mT)
        return (both + both.mT) * lower


@dataclass(frozen=True)
class Slogdet(OnMatrices):
    """The determinant's sign and the log of its size, along a last axis."""

    def infer(self, a: Array) -> Type:
        return (*a.shape[:-2], 2), a.dtype

    def evaluate(self, a: Array) -> Array:
        return np.stack(np.linalg.slogdet(a), -1)

    def vjp(self, position: int, cotangent: Array, result: Array, a: Array) -> Array:
        return cotangent[..., 1, None, None] * Solve()(a.mT, identity(a))
