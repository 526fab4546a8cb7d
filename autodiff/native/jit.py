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
_MISMATCH = object()


class _Compiled:
    """A program, from flat inputs to nested results."""

    def __init__(self, graph: Graph):
        self.program, self.structure = Program(graph, threads=threads.available()), graph.results
        self.scalars = [i for i, node in enumerate(graph.outputs) if not node.shape]
        is_array = graph.results.is_leaf() and not self.scalars
        self.results: Callable[[list[Any]], Any] = operator.itemgetter(0) if is_array else self._nested

    def _nested(self, outputs: list[Any]) -> Any:
        for i in self.scalars:
            outputs[i] = outputs[i][()]
        return self.structure.unflatten(outputs)

    def short_way(self, structure: tree.Structure, example: Sequence[Any]) -> Callable[[Any, Any], Any]:
        """A call for arguments that are just like `example`, in far less time than it takes to look them up."""
        positional, named = structure.children()
        signatures = [_signature(np.asarray(leaf)) for leaf in example]
        numbers = [(i, type(leaf)) for i, leaf in enumerate(example) if type(leaf) is not np.ndarray]
        flatten, has_names, run, results = positional.flatten_up_to, named.num_children, self.program.run, self.results

        def call(args: Any, kwargs: Any) -> Any:
            try:
                leaves: list[Any] = flatten(args)
                if kwargs or has_names:
                    leaves += named.flatten_up_to(kwargs)
                for i, kind in numbers:
                    if type(leaves[i]) is not kind:
                        return _MISMATCH
                    leaves[i] = np.asarray(leaves[i])
                if [*map(_signature, leaves)] != signatures:
                    return _MISMATCH
            except (AttributeError, TypeError, ValueError):
                return _MISMATCH
            return results(run(leaves))

        return call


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
    cache: dict[Any, tuple[_Compiled, Callable[[Any, Any], Any]]] = {}
    latest: Callable[[Any, Any], Any] | None = None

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
            compiled = _Compiled(graph)
            cache[key] = compiled, compiled.short_way(structure, leaves)
        compiled, latest = cache[key]
        return compiled.results(compiled.program.run(arrays))

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if positions or keywords:
            args = tuple(tree.Static(x) if {i, i - len(args)} & positions else x for i, x in enumerate(args))
            kwargs = {name: tree.Static(x) if name in keywords else x for name, x in kwargs.items()}
        result = latest(args, kwargs) if latest else _MISMATCH
        return look_up(args, kwargs) if result is _MISMATCH else result

    return call
