"""A function held by an operation: a graph from flat inputs to flat outputs, with nothing captured."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.graph import Graph, ancestors, between, trace
from autodiff.ops.base import CONSTANT, Cotangent, Type, as_tensor, placeholder
from autodiff.ops.elementwise import zeros
from autodiff.tensor import Array, Tensor
from autodiff.transforms.backward import backpropagate
from autodiff.transforms.batch import batch_nodes
from autodiff.transforms.differentiate import variable


def close(graphs: Sequence[Graph], since: int | None = None) -> tuple[list[Graph], list[Tensor]]:
    """The graphs as bodies, whose last inputs stand for the traced values that any of them captured; and those.

    What does not depend on a body's own inputs is computed outside it, unless it is younger than the serial `since`.
    """
    captured = list(dict.fromkeys(node for graph in graphs for node in graph.captured))
    if since is not None:
        captured = [node for node in ancestors(captured, since) if node.serial < since and node.op is not CONSTANT]
    widened = [dataclasses.replace(graph, inputs=(*graph.inputs, *captured)) for graph in graphs]
    return [trace(graph.replay, graph.inputs) for graph in widened], captured


def types_of(nodes: Iterable[Array]) -> list[Type]:
    return [(node.shape, node.dtype) for node in nodes]


def batch_body(body: Graph, size: int, batched: Sequence[bool]) -> Graph:
    """The body for `size` samples. The `batched` inputs and all the outputs gain a first axis."""

    def run(leaves: list[Tensor]) -> list[Array]:
        samples = [placeholder(x.shape[1:], x.dtype) if has else x for x, has in zip(leaves, batched, strict=True)]
        batches = {sample: x for sample, x, has in zip(samples, leaves, batched, strict=True) if has}
        return batch_nodes(size, batches, [as_tensor(y) for y in body.replay(samples)])

    return trace(
        run, [placeholder((size,) * has + x.shape, x.dtype) for x, has in zip(body.inputs, batched, strict=True)]
    )


def pull(
    body: Graph, operands: Sequence[Array], positions: Iterable[int], seeds: dict[int, Cotangent]
) -> dict[int, Cotangent]:
    """Runs the body again, and gives the cotangents of its inputs at `positions` from those of some outputs."""
    variables = {i: variable(operands[i]) for i in positions}
    outputs = [as_tensor(y) for y in body.replay([variables.get(i, x) for i, x in enumerate(operands)])]
    path, use = between(list(variables.values()), outputs)
    found = backpropagate(variables.values(), path, [(outputs[i], seed) for i, seed in seeds.items()], use)
    return {i: found.get(x) or unreached(x) for i, x in variables.items()}


def unreached(x: Array) -> Cotangent:
    return zeros(x.shape, x.dtype), np.False_


def split_static(args: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The traced leaves of some arguments, and a function that puts others in their places."""
    leaves, structure = tree.flatten(args)
    places = [i for i, leaf in enumerate(leaves) if type(leaf) is Tensor]

    def restore(values: Sequence[Any]) -> Any:
        given = dict(zip(places, values, strict=True))
        return structure.unflatten(given.get(i, leaf) for i, leaf in enumerate(leaves))

    return [leaves[i] for i in places], restore
