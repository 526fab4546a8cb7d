"""Multiplies chains of products in the order that takes the least arithmetic."""

import itertools
import math
from collections import Counter

from autodiff.graph import Graph, ancestors
from autodiff.ops.base import placeholder
from autodiff.ops.contract import Contract, Labels, contract_all
from autodiff.ops.elementwise import Copy
from autodiff.ops.shape import Transpose
from autodiff.tensor import Array, Tensor
from autodiff.transforms.expand import rebuild

LONGEST = 16  # products in one chain; a longer one is reordered in pieces


def cost(nodes: list[Tensor]) -> int:
    """The multiplications that some nodes' products take."""
    total = 0
    for node in nodes:
        if isinstance(node.op, Contract):
            x, y = node.operands
            total += math.prod(dict(zip(node.op.left + node.op.right, x.shape + y.shape, strict=True)).values())
    return total


def _is_product(node: Tensor) -> bool:
    while isinstance(node.op, Transpose | Copy):
        node = node.operands[0]
    return isinstance(node.op, Contract)


def _factors(root: Tensor, opaque: set[Tensor]) -> tuple[list[tuple[Tensor, Labels]], list[Tensor]]:
    """What `root` is a product of, with its own axes labelled from 0; and the nodes that compute it now."""
    fresh = itertools.count(root.ndim)
    pending, factors = [(root, tuple(range(root.ndim)))], []
    steps: list[Tensor] = []
    for node, labels in pending:
        if node is not root and (node in opaque or not _is_product(node) or len(steps) >= LONGEST):
            factors.append((node, labels))
        elif isinstance(op := node.op, Transpose):
            pending.append((node.operands[0], tuple(labels[op.axes.index(axis)] for axis in range(node.ndim))))
        elif isinstance(op, Contract):
            names = {label: next(fresh) for label in op.left} | dict(zip(op.result, labels, strict=True))
            pending += [
                (x, tuple(map(names.__getitem__, side)))
                for x, side in zip(node.operands, (op.left, op.right), strict=True)
            ]
            steps.append(node)
    return factors, steps


def _reordered(graph: Graph, opaque: set[Tensor], roots: set[Tensor]) -> Graph:
    new: dict[Tensor, Array] = {}

    def build(node: Tensor, *operands: Array) -> Array:
        new[node] = node.op(*operands)
        if node in roots and isinstance(node.op, Contract):
            factors, steps = _factors(node, opaque)
            axes = tuple(range(node.ndim))
            blank = [(placeholder(x.shape, x.dtype), labels) for x, labels in factors]
            if len(steps) > 1 and cost(ancestors([contract_all(blank, axes)])) < cost(steps):
                new[node] = contract_all([(new.get(x, x), labels) for x, labels in factors], axes)
        return new[node]

    return rebuild(graph, build)


def has_chains(graph: Graph) -> bool:
    return any(_is_product(x) for node in graph.nodes if isinstance(node.op, Contract) for x in node.operands)


def alternatives(graph: Graph) -> list[Graph]:
    """The graph with its chains reordered: once keeping the products that are used twice, once looking inside them.

    The second suits a backward pass, which uses every partial product of the forward one.
    """
    products = [node for node in graph.nodes if isinstance(node.op, Contract)]
    uses = Counter(itertools.chain(graph.outputs, *(node.operands for node in graph.nodes)))
    inner = Counter(x for node in products for x in node.operands)
    shared = {node for node, count in uses.items() if count > 1}
    roots = {node for node in products if uses[node] > inner[node]}
    return [
        _reordered(graph, opaque, roots | opaque)
        for opaque in ([shared, set()] if any(map(_is_product, shared)) else [shared])
    ]
