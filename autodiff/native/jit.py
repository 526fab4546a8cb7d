"""Compiles a function for each set of argument shapes and dtypes that it meets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.graph import Graph, argument_names, trace
from autodiff.native.program import Program
from autodiff.tensor import Tensor


def _results(structure: tree.Structure, arrays: list[np.ndarray]) -> Any:
    return structure.unflatten([x if x.ndim else x[()] for x in arrays])


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """The graph as machine code, to be called as the graph is."""
    program = Program(graph)
    return lambda *args: _results(graph.results, program(*graph.flatten_arguments(args)))


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, int | str) else list(items)


def _native(leaf: Any) -> Any:
    if isinstance(leaf, int | float | Tensor):
        return leaf
    array = np.asarray(leaf, order="C")
    return leaf if array.dtype == object else array.astype(array.dtype.newbyteorder("="), copy=False)


def jit(
    function: Callable[..., Any], static_argnums: int | Sequence[int] = (), static_argnames: str | Sequence[str] = ()
) -> Callable[..., Any]:
    """`function` as machine code. Under another transformation it is simply part of what is being traced.

    It is compiled again for each value of the static arguments, and of strings and functions among the others.
    """
    names = argument_names(function)
    positions = {*_as_list(static_argnums), *(names.index(x) for x in _as_list(static_argnames) if x in names)}
    keywords = {*_as_list(static_argnames), *(names[i] for i in positions if 0 <= i < len(names))}
    compiled: dict[Any, tuple[Program, tree.Structure]] = {}

    def thawed(args: Any, kwargs: Any) -> Any:
        args, kwargs = tree.thaw((args, kwargs))
        return function(*args, **kwargs)

    def choose(args: Any, kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        if any(map(tree.is_static, leaves)):
            return choose(*structure.unflatten(tree.Static(x) if tree.is_static(x) else x for x in leaves))
        if any(isinstance(leaf, Tensor) for leaf in leaves):
            return thawed(args, kwargs)
        leaves = list(map(_native, leaves))
        arrays = list(map(np.asarray, leaves))
        key = (structure, *[(type(leaf), x.shape, x.dtype) for leaf, x in zip(leaves, arrays, strict=True)])
        if key not in compiled:
            graph = trace(thawed, *structure.unflatten(leaves))
            if graph.captured:  # from an enclosing transformation
                return graph.results.unflatten(graph.replay(arrays))
            compiled[key] = Program(graph), graph.results
        program, results = compiled[key]
        return _results(results, program.run(arrays))

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if positions or keywords:
            args = tuple(tree.Static(x) if {i, i - len(args)} & positions else x for i, x in enumerate(args))
            kwargs = {name: tree.Static(x) if name in keywords else x for name, x in kwargs.items()}
        return choose(args, kwargs)

    return call
