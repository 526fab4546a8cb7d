"""Finds the tables of a per-sample graph: the parameters that it reads only by indexing their rows."""

import dataclasses
from collections import defaultdict
from typing import Any

from autodiff.graph import Graph, between
from autodiff.ops.gather import Pool, Take
from autodiff.tensor import Tensor
from trainer.models import Model


class Lookups:
    """A graph of the model, cut where it reads its tables. Its parts take the whole graph's flat inputs."""

    def __init__(self, model: Model, graph: Graph):
        parameters = graph.inputs[: len(model.names)]
        learned = {*parameters, *between(parameters, graph.outputs)[0]}
        arguments: Any = graph.arguments.unflatten(graph.inputs)
        self._bags = {tuple(x.serial for x in bag[2:]): i for i, bag in enumerate(arguments[1].bags)}
        readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        for node in graph.nodes:
            for operand in node.operands:
                readers[operand].append(node)

        def is_lookup(node: Tensor) -> bool:
            indexes = isinstance(node.op, Take) or (isinstance(node.op, Pool) and self.bag(node) is not None)
            return indexes and learned.isdisjoint(node.operands[1:]) and node.size > 0

        self.tables = {
            x: i for i, x in enumerate(parameters) if x.size and readers[x] and all(map(is_lookup, readers[x]))
        }
        self.nodes = [node for table in self.tables for node in readers[table]]
        self.indices = dataclasses.replace(graph, outputs=tuple(node.operands[1] for node in self.nodes))
        self.pools = [node for node in self.nodes if isinstance(node.op, Pool)]
        self.bags = dataclasses.replace(graph, outputs=tuple(x for node in self.pools for x in node.operands[2:]))
        self.rest = dataclasses.replace(graph, inputs=(*graph.inputs, *self.nodes))  # also takes what they found

    def table(self, node: Tensor) -> int:
        return self.tables[node.operands[0]]

    def bag(self, node: Tensor) -> int | None:
        """Which of the sample's bags a lookup pools."""
        return self._bags.get(tuple(x.serial for x in node.operands[3:]))
