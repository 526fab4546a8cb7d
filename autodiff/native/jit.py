"""Compiles a function for each set of argument shapes and dtypes that it meets."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.algebra import LEAF_TYPES
from autodiff.graph import Graph, argument_names, trace
from autodiff.native import threads
from autodiff.native.program import Program
from autodiff.proxy import Proxy
from autodiff.tensor import Tensor

_NUMERIC = {np.ndarray, np.float32, np.float64, float, int}
_signature = operator.attrgetter("__class__", "shape", "dtype", "strides")


class _Compiled:
    """A program for arguments like some flat `leaves`, from nested arguments to nested results."""

    def __init__(self, graph: Graph, leaves: Sequence[Any] = ()):
        self.program = Program(graph, threads=threads.available())
        self.flatten, self.unflatten = graph.arguments.flatten_up_to, graph.results.unflatten
        self.signatures = [_signature(np.asarray(leaf)) for leaf in leaves]
        self.numbers = [(i, type(leaf)) for i, leaf in enumerate(leaves) if type(leaf) is not np.ndarray]
        self.scalars = [i for i, node in enumerate(graph.outputs) if not node.shape]

    def match(self, arguments: Any) -> list[np.ndarray] | None:
        """The flat inputs, if the arguments are just like those that it was made for. This is a call's short way."""
        try:
            leaves: list[Any] = self.flatten(arguments)
            for i, kind in self.numbers:
                if type(leaves[i]) is not kind:
                    return None
                leaves[i] = np.asarray(leaves[i])
            return leaves if [*map(_signature, leaves)] == self.signatures else None
        except (AttributeError, TypeError, ValueError):
            return None

    def results(self, outputs: list[Any]) -> Any:
        for i in self.scalars:
            outputs[i] = outputs[i][()]
        return self.unflatten(outputs)


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """The graph as machine code, to be called as the graph is."""
    compiled = _Compiled(graph)
    return lambda *args: compiled.results(compiled.program(*graph.flatten_arguments(args)))


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, int | str) else list(items)


def _native(leaf: Any) -> Any:
    if isinstance(leaf, (int, float, np.generic)) or type(leaf) in LEAF_TYPES:
        return leaf
    array = np.asarray(leaf, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def jit(
    function: Callable[..., Any], static_argnums: int | Sequence[int] = (), static_argnames: str | Sequence[str] = ()
) -> Callable[..., Any]:
    """`function` as machine code. Under another transformation it is simply part of what is being traced.

    It is compiled again for each value of the static arguments, and of strings and functions among the others.
    """
    names = argument_names(function)
    positions = {*_as_list(static_argnums), *(names.index(x) for x in _as_list(static_argnames) if x in names)}
    keywords = {*_as_list(static_argnames), *(names[i] for i in positions if 0 <= i < len(names))}
    cache: dict[Any, _Compiled] = {}
    latest: _Compiled | None = None

    def thawed(args: Any, kwargs: Any) -> Any:
        args, kwargs = tree.thaw((args, kwargs))
        return function(*args, **kwargs)

    def look_up(args: Any, kwargs: Any) -> Any:
        nonlocal latest
        leaves, structure = tree.flatten((args, kwargs))
        if not _NUMERIC.issuperset(map(type, leaves)):
            if any(map(tree.is_static, leaves)):
                return look_up(*structure.unflatten(tree.Static(x) if tree.is_static(x) else x for x in leaves))
            if any(isinstance(leaf, Tensor | Proxy) for leaf in leaves):
                return thawed(args, kwargs)
        leaves = list(map(_native, leaves))
        arrays = list(map(np.asarray, leaves))
        key = (structure, *[(type(leaf), x.shape, x.dtype) for leaf, x in zip(leaves, arrays, strict=True)])
        if key not in cache:
            graph = trace(thawed, *structure.unflatten(leaves))
            if graph.captured:  # from an enclosing transformation
                return graph.results.unflatten(graph.replay(arrays))
            cache[key] = _Compiled(graph, leaves)
        compiled = latest = cache[key]
        return compiled.results(compiled.program.run(arrays))

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if positions or keywords:
            args = tuple(tree.Static(x) if {i, i - len(args)} & positions else x for i, x in enumerate(args))
            kwargs = {name: tree.Static(x) if name in keywords else x for name, x in kwargs.items()}
        if (compiled := latest) and (inputs := compiled.match((args, kwargs))) is not None:
            return compiled.results(compiled.program.run(inputs))
        return look_up(args, kwargs)

    return call
