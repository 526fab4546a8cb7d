"""Rewrites a graph into a smaller one with the same results, up to rounding."""

import dataclasses
from collections.abc import Callable, Hashable

import numpy as np

from autodiff.capture import LARGE
from autodiff.graph import Graph, plain
from autodiff.ops.base import CONSTANT, Op, as_tensor
from autodiff.ops.contract import Contract
from autodiff.ops.elementwise import Copy, Elementwise, Ufunc
from autodiff.ops.packed import Packed
from autodiff.ops.reduce import Sum
from autodiff.ops.shape import Broadcast, Reshape, Transpose, Unslice, broadcast, reshape, transpose
from autodiff.tensor import Array, Tensor
from autodiff.transforms import reorder
from autodiff.transforms.expand import with_bodies

NEVER_CONSTANT = (Broadcast, Packed)  # they stay nodes even when their values are known
NEUTRAL = {"add": (0, (0, 1)), "multiply": (1, (0, 1)), "subtract": (0, (1,)), "divide": (1, (1,))}


def _is_literal(node: Tensor, number: int) -> bool:
    return node.op is CONSTANT and not node.shape and node.value == number


def _elementwise(node: Tensor) -> Array | None:
    if isinstance(node.op, Copy):
        return node.operands[0]
    if any(isinstance(x.op, Broadcast) for x in node.operands):  # compute first, repeat afterwards
        sources = [plain(x.operands[0] if isinstance(x.op, Broadcast) else x) for x in node.operands]
        return Broadcast(node.shape)(as_tensor(node.op(*sources)))
    first, last = node.operands[0], node.operands[-1]
    if node.op.name == "add" and isinstance(first.op, Unslice) and first.op == last.op:  # add first, pad afterwards
        return first.op(first.operands[0] + last.operands[0])
    if isinstance(node.op, Ufunc) and node.op.function in NEUTRAL:
        neutral, positions = NEUTRAL[node.op.function]
        return next((node.operands[1 - i] for i in positions if _is_literal(node.operands[i], neutral)), None)
    return None


def _broadcast(node: Tensor) -> Array | None:
    (x,) = node.operands
    if isinstance(x.op, Broadcast):
        return broadcast(x.operands[0], node.shape)
    return reshape(x, node.shape) if x.size == node.size and x.size else None


def _reshape(node: Tensor) -> Array | None:
    (x,) = node.operands
    if isinstance(x.op, Broadcast) and not x.operands[0].shape:
        return broadcast(x.operands[0], node.shape)
    return reshape(x.operands[0], node.shape) if isinstance(x.op, Reshape) else None


def _transpose(node: Tensor) -> Array | None:
    assert isinstance(node.op, Transpose)
    (x,) = node.operands
    return transpose(x.operands[0], [x.op.axes[i] for i in node.op.axes]) if isinstance(x.op, Transpose) else None


def _sum(node: Tensor) -> Array | None:
    """A sum of per-sample products is one product, and the per-sample ones are never stored."""
    assert isinstance(node.op, Sum)
    (x,) = node.operands
    if x.size == node.size and x.size:
        return reshape(x, node.shape)
    if isinstance(x.op, Contract) and all(x.op.result[i] in set(x.op.left) & set(x.op.right) for i in node.op.axes):
        kept = tuple(label for axis, label in enumerate(x.op.result) if axis not in node.op.axes)
        return dataclasses.replace(x.op, result=kept)(*x.operands)
    return None


RULES: list[tuple[type[Op], Callable[[Tensor], Array | None]]] = [
    (Elementwise, _elementwise),
    (Broadcast, _broadcast),
    (Reshape, _reshape),
    (Transpose, _transpose),
    (Sum, _sum),
]


def _is_uniform(value: np.ndarray) -> bool:
    bits = value.view(f"u{value.itemsize}")  # tells 0.0 from -0.0
    return bits.flat[0] == bits.flat[-1] and bool((bits == bits.flat[0]).all())


def _constant(value: np.ndarray) -> Tensor:
    """A constant that repeats one number, as that number broadcast."""
    if value.size > 1 and (not any(value.strides) or _is_uniform(value)):
        return Broadcast(value.shape)(as_tensor(value.flat[0]))
    return as_tensor(value)


class _Rewriter:
    def __init__(self, inputs: tuple[Tensor, ...]):
        self.simplest: dict[Tensor, Tensor] = {node: node for node in inputs}
        self.interned: dict[Hashable, Tensor] = {}

    def visit(self, node: Tensor) -> Tensor:
        """Recurses only into the few nodes that a rule has just made: the graph's own are visited in order."""
        if node not in self.simplest:
            result = self.rewrite(node) if node.operands else self.leaf(node)
            self.simplest[node] = self.simplest[result] = result
        return self.simplest[node]

    def leaf(self, node: Tensor) -> Tensor:
        if node.op is not CONSTANT:
            return node
        if not node.shape:
            return self.interned.setdefault((node.dtype, node.value.tobytes()), node)
        compact = _constant(node.value)
        key = id(node.value) if node.size >= LARGE else (node.dtype, node.shape, node.value.tobytes())
        return self.interned.setdefault(key, node) if compact.op is CONSTANT else self.visit(compact)

    def rewrite(self, node: Tensor) -> Tensor:
        operands = tuple(map(self.visit, node.operands))
        key = (node.op, *(x.serial for x in operands))
        if key not in self.interned:
            if isinstance(node.op, NEVER_CONSTANT):
                fresh = with_bodies(node.op, simplify).record(operands)
            else:
                fresh = Tensor(node.op, operands, node.shape, node.dtype)
            better = self.improve(fresh)
            self.interned[key] = fresh if better is None else self.visit(as_tensor(better))
        return self.interned[key]

    def improve(self, node: Tensor) -> Array | None:
        known = all(x.value is not None for x in node.operands) and not isinstance(node.op, NEVER_CONSTANT)
        rule = next((rule for kind, rule in RULES if isinstance(node.op, kind)), None)
        better = rule(node) if rule else None
        return node.op(*(x.value for x in node.operands)) if known and better is None else better


def _rewrite(graph: Graph) -> Graph:
    rewriter = _Rewriter(graph.inputs)
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            rewriter.visit(node)
    return dataclasses.replace(graph, outputs=tuple(map(rewriter.visit, graph.outputs)))


def reorder_products(graph: Graph) -> Graph:
    """Multiplies chains of products in the cheapest order."""
    if not reorder.has_chains(graph):
        return graph
    graph = _rewrite(graph)
    return min([graph, *map(_rewrite, reorder.alternatives(graph))], key=lambda each: reorder.cost(each.nodes))


def simplify(graph: Graph) -> Graph:
    """Merges equal nodes, folds constants, drops what changes nothing and reorders chains of products."""
    return reorder_products(_rewrite(graph))
