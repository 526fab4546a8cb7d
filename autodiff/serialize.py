"""Graphs as plain data. Loading one builds primitives from a fixed list, and runs no code of its author's.

Saved models hold these class and field names, so they do not change.
"""

import dataclasses
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.control import checkpoint, cond, custom, scan
from autodiff.control.custom import TracedRule, with_traced_rules
from autodiff.graph import Graph
from autodiff.ops import contract, elementwise, gather, linalg, ordered, packed, reduce, shape
from autodiff.ops.base import CONSTANT, Op, as_tensor, placeholder
from autodiff.tensor import Array

PRIMITIVES = {
    name: member
    for family in (
        contract,
        elementwise,
        gather,
        linalg,
        ordered,
        packed,
        reduce,
        shape,
        checkpoint,
        cond,
        custom,
        scan,
    )
    for name, member in vars(family).items()
    if isinstance(member, type) and issubclass(member, Op | TracedRule) and dataclasses.is_dataclass(member)
}
Constants = dict[str, np.ndarray]


def _encode(value: Any, constants: Constants) -> Any:
    if isinstance(value, Graph):
        return _encode_graph(value, constants)
    if isinstance(value, Op | TracedRule):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return {"op": type(value).__name__} | {f.name: _encode(getattr(value, f.name), constants) for f in fields}
    if isinstance(value, tuple):
        return [_encode(item, constants) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(data: Any, constants: Constants) -> Any:
    if isinstance(data, list):
        return tuple(_decode(item, constants) for item in data)
    if not isinstance(data, dict):
        return data
    if "op" not in data:
        return from_data(data, constants)
    return PRIMITIVES[data["op"]](**{name: _decode(value, constants) for name, value in data.items() if name != "op"})


def _encode_graph(graph: Graph, constants: Constants) -> dict[str, Any]:
    numbers = {node: i for i, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}
    nodes: list[dict[str, Any]] = []
    for node in list(numbers)[len(graph.inputs) :]:
        if node.op is CONSTANT:
            nodes.append({"constant": f"c{len(constants)}"})
            constants[nodes[-1]["constant"]] = np.array(node.value, order="C")
        else:
            nodes.append({"apply": _encode(node.op, constants), "to": [numbers[x] for x in node.operands]})
    inputs = [{"shape": list(node.shape), "dtype": node.dtype.name} for node in graph.inputs]
    return {"inputs": inputs, "nodes": nodes, "outputs": [numbers[node] for node in graph.outputs]}


def to_data(graph: Graph) -> tuple[dict[str, Any], Constants]:
    """The graph as JSON data, and its constants by name. The nesting of arguments and results is left out."""
    constants: Constants = {}
    return _encode_graph(with_traced_rules(graph), constants), constants


def from_data(data: dict[str, Any], constants: Constants) -> Graph:
    """The graph again, as a function of its flat inputs that returns a tuple of its outputs."""
    inputs = tuple(placeholder(spec["shape"], spec["dtype"]) for spec in data["inputs"])
    values: list[Array] = list(inputs)
    for entry in data["nodes"]:
        if "constant" in entry:
            values.append(as_tensor(constants[entry["constant"]]))
        else:
            values.append(_decode(entry["apply"], constants)(*(values[i] for i in entry["to"])))
    outputs = tuple(values[i] for i in data["outputs"])
    return Graph(inputs, outputs, tree.flatten(inputs)[1], tree.flatten(outputs)[1])
