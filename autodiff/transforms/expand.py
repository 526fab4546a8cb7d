"""Replaces operations with what they are made of."""

import dataclasses
from collections.abc import Callable
from typing import Any

from autodiff.graph import Graph, plain
from autodiff.ops.base import Op, as_tensor
from autodiff.ops.packed import Packed
from autodiff.tensor import Array, Tensor


def rebuild(graph: Graph, build: Callable[..., Array]) -> Graph:
    """The graph with each node replaced by `build(node, *new operands)`."""
    new: dict[Tensor, Array] = {}
    for node in graph.nodes:
        new[node] = build(node, *(new[x] for x in node.operands)) if node.operands else plain(node)
    return dataclasses.replace(graph, outputs=tuple(as_tensor(new[node]) for node in graph.outputs))


def with_bodies(op: Any, transform: Callable[[Graph], Graph]) -> Op:
    """`op` with the graphs that it holds, such as a loop's body, transformed."""
    if not isinstance(op, Packed):
        return op
    bodies = {name: transform(body) for name, body in vars(op).items() if isinstance(body, Graph)}
    return dataclasses.replace(op, **bodies)  # type: ignore[type-var]


def inline(graph: Graph) -> Graph:
    """Drops `checkpoint` and `custom_vjp`, which matter only to differentiation."""
    if not any(isinstance(node.op, Packed) for node in graph.nodes):
        return graph
    return rebuild(graph, lambda node, *operands: with_bodies(node.op, inline).inline(*operands))


def expand(graph: Graph) -> Graph:
    """Writes fused operations out in elementary ones: products of arrays, activations, loops and conditionals."""
    graph = inline(graph)
    while any(type(node.op).expand is not Op.expand for node in graph.nodes):
        graph = rebuild(graph, lambda node, *operands: node.op.expand(*operands))
    return graph
