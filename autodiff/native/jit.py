"""Compiles a function for each set of argument shapes and dtypes that it meets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.graph import Graph, trace
from autodiff.native.program import Program
from autodiff.ops.base import INPUT
from autodiff.tensor import Tensor


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """The graph as machine code, to be called as the graph is."""
    program = Program(graph)

    def compiled(*args: Any) -> Any:
        leaves = graph.arguments.flatten_up_to(args)  # type: ignore[arg-type, var-annotated]
        return graph.results.unflatten(x if x.ndim else x[()] for x in program(*leaves))

    return compiled


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as machine code. Under another transformation it is simply part of what is being traced."""
    compiled: dict[Any, tuple[Program, tree.Structure]] = {}

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        if Tensor in map(type, leaves):
            return function(*args, **kwargs)
        arrays = [np.asarray(leaf, order="C") for leaf in leaves]
        key = (structure, *[(x.shape, x.dtype) for x in arrays])
        if key not in compiled:
            graph = trace(lambda args, kwargs: function(*args, **kwargs), args, kwargs)
            if graph.nodes and graph.inputs and _is_enclosed(graph):
                return graph.results.unflatten(graph.replay(arrays))
            compiled[key] = Program(graph), graph.results
        program, results = compiled[key]
        return results.unflatten([x if x.ndim else x[()] for x in program.run(arrays)])

    return call


def _is_enclosed(graph: Graph) -> bool:
    """Whether the function closes over a value that an enclosing transformation is tracing."""
    first = graph.inputs[0].serial
    return any(node.serial < first and (node.operands or node.op is INPUT) for node in graph.nodes)
