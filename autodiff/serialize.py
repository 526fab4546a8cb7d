"""Graphs as plain data. Loading one builds primitives from a fixed list, and runs no code of its author's.

Saved models hold these class and field names, so they do not change.
"""

import dataclasses
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.graph import Graph, plain
from autodiff.ops import contract, elementwise, gather, reduce, shape
from autodiff.ops.base import CONSTANT, Op, as_tensor, placeholder
from autodiff.tensor import Tensor

PRIMITIVES = {
    name: member
    for family in (contract, elementwise, gather, reduce, shape)
    for name, member in vars(family).items()
    if isinstance(member, type) and issubclass(member, Op) and dataclasses.is_dataclass(member)
}


def _encode(value: Any) -> Any:
    if isinstance(value, Op):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return {"op": type(value).__name__} | {field.name: _encode(getattr(value, field.name)) for field in fields}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(data: Any) -> Any:
    if isinstance(data, dict):
        return PRIMITIVES[data["op"]](**{name: _decode(value) for name, value in data.items() if name != "op"})
    return tuple(map(_decode, data)) if isinstance(data, list) else data


def to_data(graph: Graph) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The graph as JSON data, and its constants by name. The nesting of arguments and results is left out."""
    numbers = {node: i for i, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}
    nodes: list[dict[str, Any]] = []
    constants: dict[str, np.ndarray] = {}
    for node in list(numbers)[len(graph.inputs) :]:
        if node.op is CONSTANT:
            nodes.append({"constant": f"c{len(constants)}"})
            constants[nodes[-1]["constant"]] = np.array(node.value, order="C")
        else:
            nodes.append({"apply": _encode(node.op), "to": [numbers[x] for x in node.operands]})
    inputs = [{"shape": list(node.shape), "dtype": node.dtype.name} for node in graph.inputs]
    return {"inputs": inputs, "nodes": nodes, "outputs": [numbers[node] for node in graph.outputs]}, constants


def from_data(data: dict[str, Any], constants: dict[str, np.ndarray]) -> Graph:
    """The graph again, as a function of its flat inputs that returns a tuple of its outputs."""
    inputs = tuple(placeholder(spec["shape"], spec["dtype"]) for spec in data["inputs"])
    nodes: list[Tensor] = list(inputs)
    for entry in data["nodes"]:
        if "constant" in entry:
            nodes.append(as_tensor(constants[entry["constant"]]))
        else:
            nodes.append(as_tensor(_decode(entry["apply"])(*(plain(nodes[i]) for i in entry["to"]))))
    outputs = tuple(nodes[i] for i in data["outputs"])
    return Graph(inputs, outputs, tree.flatten(inputs)[1], tree.flatten(outputs)[1])
