"""The one product of two arrays, from which `matmul`, `dot`, `einsum` and convolution are composed."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff.ops.base import Cotangent, Op, Type
from autodiff.ops.reduce import Sum
from autodiff.ops.shape import broadcast, reshape, transpose
from autodiff.tensor import Array, Shape

Labels = tuple[int, ...]


def arrange(x: Array, labels: Labels, wanted: Labels) -> Array:
    """`x` with its axes in the order of `wanted`, and an axis of size 1 for each label that it lacks."""
    x = transpose(x, [labels.index(label) for label in wanted if label in labels])
    sizes = iter(x.shape)
    return reshape(x, [next(sizes) if label in labels else 1 for label in wanted])


def _any_within(mask: Array, labels: Labels, wanted: Labels) -> Array:
    """Reduces a mask to the labels that it shares with `wanted`, ready to broadcast against those."""
    others = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    return arrange(mask.any(others), tuple(label for label in labels if label in wanted), wanted)


class Stacked(NamedTuple):
    """A contraction as a stack of matrix products: how to get each operand there, and the result back."""

    left_axes: Labels
    left_shape: Shape
    right_axes: Labels
    right_shape: Shape
    result_shape: Shape
    result_axes: Labels


@functools.lru_cache(maxsize=4096)
def _stack(left: Labels, right: Labels, result: Labels, left_shape: Shape, right_shape: Shape) -> Stacked:
    sizes = dict(zip(left + right, left_shape + right_shape, strict=True))
    stack = [label for label in result if label in left and label in right]
    rows = [label for label in result if label not in right]
    columns = [label for label in result if label not in left]
    inner = [label for label in left if label not in result]
    count, m, k, n = (math.prod(sizes[label] for label in group) for group in (stack, rows, inner, columns))
    product = stack + rows + columns
    return Stacked(
        tuple(map(left.index, stack + rows + inner)),
        (count, m, k),
        tuple(map(right.index, stack + inner + columns)),
        (count, k, n),
        tuple(sizes[label] for label in product),
        tuple(map(product.index, result)),
    )


@dataclass(frozen=True)
class Contract(Op):
    """`einsum` of two operands of one dtype. Each label is on at least two sides, and at most once on each."""

    left: Labels
    right: Labels
    result: Labels

    def by_matmul(self, x: Array, y: Array, matmul: Callable[[Array, Array], Array]) -> Array:
        left, right = self.left, self.right
        if self.result and self.result[-1] not in right:  # so that the result's last axis comes out contiguous
            x, y, left, right = y, x, right, left
        plan = _stack(left, right, self.result, x.shape, y.shape)
        x = x.transpose(plan.left_axes).reshape(plan.left_shape)
        y = y.transpose(plan.right_axes).reshape(plan.right_shape)
        return matmul(x, y).reshape(plan.result_shape).transpose(plan.result_axes)

    def infer(self, x: Array, y: Array) -> Type:
        sizes = dict(zip(self.left, x.shape, strict=True))
        for label, size in zip(self.right, y.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise ValueError(f"cannot multiply shapes {x.shape} and {y.shape}: {sizes[label]} is not {size}")
        return tuple(sizes[label] for label in self.result), x.dtype

    def evaluate(self, x: Array, y: Array) -> Array:
        return self.by_matmul(x, y, np.matmul)

    def expand(self, x: Array, y: Array) -> Array:
        labels = tuple(dict.fromkeys(self.result + self.left))
        products = arrange(x, self.left, labels) * arrange(y, self.right, labels)
        return Sum(tuple(range(len(self.result), len(labels))))(products) if labels != self.result else products

    def batch(self, size: int, batched: Sequence[bool], x: Array, y: Array) -> Array:
        new = (max(self.left + self.right, default=0) + 1,)
        return Contract(new * batched[0] + self.left, new * batched[1] + self.right, new + self.result)(x, y)

    def vjp(self, position: int, cotangent: Array, result: Array, x: Array, y: Array) -> Array:
        if position == 0:
            return Contract(self.result, self.right, self.left)(cotangent, y)
        return Contract(self.left, self.result, self.right)(x, cotangent)

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, x: Array, y: Array) -> Cotangent:
        mask = broadcast(mask, result.shape)
        reached = [_any_within(mask, self.result, labels) for labels in (self.left, self.right)]
        x, y = (x, np.where(reached[1], y, 0)) if position == 0 else (np.where(reached[0], x, 0), y)
        return np.where(reached[position], self.vjp(position, cotangent, result, x, y), 0), reached[position]


Term = tuple[Array, Labels]


def _cheapest_order(terms: Sequence[Term], result: Labels) -> Sequence[Sequence[int]]:
    """Which terms to multiply at each step. They leave the list, and their product joins its end."""
    if len(terms) < 3:
        return [(0, 1)] * (len(terms) - 1)
    from opt_einsum import paths  # slow to import

    sizes: Any = {label: size or 1 for x, labels in terms for label, size in zip(labels, x.shape, strict=True)}
    inputs: Any = [frozenset(labels) for _, labels in terms]
    widest = max(sum(label in labels for labels in inputs) for label in sizes) if sizes else 0
    exact = len(terms) <= 10 or (widest <= 2 and max(map(len, inputs)) <= 2 and len(terms) <= 40)  # or a plain chain
    search = paths.optimal if len(terms) <= 5 else paths.dynamic_programming if exact else paths.greedy
    return search(inputs, frozenset(result), sizes)


def contract_all(terms: Sequence[Term], result: Labels) -> Array:
    """`einsum` of operands of one dtype, as products of two in the order that takes the least arithmetic."""

    def narrowed(term: Term, others: Sequence[Term]) -> Term:
        x, labels = term
        needed = set(result).union(*(labels for _, labels in others))
        lone = tuple(axis for axis, label in enumerate(labels) if label not in needed)
        return Sum(lone)(x) if lone else x, tuple(label for label in labels if label in needed)

    terms = [narrowed(term, [*terms[:i], *terms[i + 1 :]]) for i, term in enumerate(terms)]
    for step in _cheapest_order(terms, result):
        (x, left), *factors = [terms.pop(i) for i in sorted(step, reverse=True)][::-1]
        while factors:
            y, right = factors.pop()
            others = [labels for _, labels in terms + factors]
            kept = tuple(label for label in dict.fromkeys(left + right) if label in set(result).union(*others))
            kept = kept if others else result
            x, left = Contract(left, right, kept)(x, y), kept
        terms.append((x, left))
    ((x, labels),) = terms
    return arrange(x, labels, result)
