"""A NumPy function of numbers, emitted in the middle of other generated code and applied to each lane."""

from collections.abc import Callable
from typing import Any

from autodiff import tree
from autodiff.graph import trace
from autodiff.native import arithmetic
from autodiff.native.lower import lower
from autodiff.native.values import INDEX, Value, literal
from autodiff.ops.base import CONSTANT, placeholder


def inline(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, where the leaves of `args` are Values and stand for 0-d arrays."""
    given, structure = tree.flatten(args)
    graph = trace(function, *structure.unflatten(placeholder((), x.dtype) for x in given))
    lowered = lower(graph)[0]
    f, lanes = given[0].f, max(x.lanes for x in given)
    values: dict[Any, Value] = {node: x.splat(lanes) for node, x in zip(lowered.inputs, given, strict=True)}
    for node in lowered.nodes:
        if node.op is CONSTANT:
            values[node] = literal(f, node.value.item(), node.dtype, lanes)
        elif node not in values:
            values[node] = arithmetic.compute(node, [values[x] for x in node.operands], f.stack(INDEX, 3))
    return graph.results.unflatten(values[node] for node in lowered.outputs)
