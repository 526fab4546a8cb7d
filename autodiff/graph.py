"""A traced function, and the walks that every transformation is built on."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from os import PathLike
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.algebra import LEAF_TYPES
from autodiff.capture import Scope
from autodiff.errors import TraceError, locate
from autodiff.ops.base import CONSTANT, as_array, as_tensor, placeholder, refuse_type
from autodiff.ops.elementwise import cast
from autodiff.proxy import Proxy
from autodiff.tensor import Array, Overwritten, Tensor, is_weak


def ancestors(outputs: Iterable[Tensor], since: int = 0) -> list[Tensor]:
    """The outputs and all that they are computed from, operands first. Goes no further back than the serial `since`."""
    Overwritten.release()
    seen = set(outputs)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if node.serial >= since:
            for operand in node.operands:
                if operand not in seen:
                    seen.add(operand)
                    pending.append(operand)
    return sorted(seen, key=attrgetter("serial"))


def between(inputs: Sequence[Tensor], outputs: Iterable[Tensor]) -> tuple[list[Tensor], Callable[[Tensor], Array]]:
    """The nodes on a path from the inputs to the outputs, and what to compute with in place of any other node.

    That is its value, unless an enclosing trace has a part in the node and must see what is done with it.
    """
    since = min((node.serial for node in inputs), default=0)
    dependent, path = set(inputs), []
    enclosed: set[Tensor] = set()
    for node in ancestors(outputs, since):
        if node.op is CONSTANT:
            continue
        if node.serial < since or not inputs or (enclosed and not enclosed.isdisjoint(node.operands)):
            enclosed.add(node)
        if node not in dependent and not dependent.isdisjoint(node.operands):
            dependent.add(node)
            path.append(node)
    if not enclosed:
        return path, attrgetter("value")
    return path, lambda node: node if node in enclosed or node.value is None else node.value


def plain(node: Tensor) -> Array:
    """A constant as its array, so that what is computed from constants alone adds no node."""
    return node.value if node.op is CONSTANT else node


@dataclass(frozen=True, eq=False)
class Graph:
    """A function as data. Calling it on arrays runs the NumPy interpreter, the reference for all else;
    calling it on traced values copies it into their graph, which is how transformations apply to it."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    arguments: tree.Structure
    results: tree.Structure
    names: tuple[str, ...] = ()  # of the arguments, for pictures

    @functools.cached_property
    def nodes(self) -> list[Tensor]:
        return ancestors(self.outputs)

    @functools.cached_property
    def _between(self) -> tuple[list[Tensor], Callable[[Tensor], Array]]:
        return between(self.inputs, self.outputs)

    @functools.cached_property
    def captured(self) -> list[Tensor]:
        """The traced values from outside that the function used."""
        path, use = self._between
        inside = {*self.inputs, *path}
        used = dict.fromkeys([*(x for node in path for x in node.operands), *self.outputs])
        return [node for node in used if node not in inside and (node.value is None or use(node) is node)]

    @property
    def size(self) -> int:
        """The number of operations."""
        return sum(bool(node.operands) for node in self.nodes)

    @property
    def depth(self) -> int:
        """The number of operations on the longest path."""
        depths: dict[Tensor, int] = {}
        for node in self.nodes:
            depths[node] = 1 + max((depths[x] for x in node.operands), default=-1)
        return max(depths.values(), default=0)

    def draw(self, path: str | PathLike[str] | None = None) -> str:
        """A picture of the graph as SVG, which is also written to `path`."""
        from autodiff.show.picture import draw_graph  # it imports this module

        return draw_graph(self, path)

    _repr_svg_ = draw

    def replay(self, leaves: Sequence[Array]) -> list[Array]:
        """The flat outputs for flat inputs, whose shapes are not checked."""
        Overwritten.release()
        values = dict(zip(self.inputs, leaves, strict=True))
        path, use = self._between
        for node in path:
            values[node] = node.op(*[values[x] if x in values else use(x) for x in node.operands])
        return [values[node] if node in values else use(node) for node in self.outputs]

    def flatten_arguments(self, args: Any) -> list[Array]:
        """The flat inputs, checked."""
        leaves = []
        for leaf, node in zip(self.arguments.flatten_up_to(args), self.inputs, strict=True):
            leaves.append(cast(leaf, node.dtype) if is_weak(leaf) and node.dtype.kind == "f" else as_array(leaf))
            if (leaves[-1].shape, leaves[-1].dtype) != (node.shape, node.dtype):
                raise TypeError(f"the graph was traced for {describe(node)}, not {describe(leaves[-1])}")
        return leaves

    def __call__(self, *args: Any) -> Any:
        outputs = self.replay(self.flatten_arguments(args))
        return self.results.unflatten(
            y.copy() if type(y) is np.ndarray and not y.flags.writeable else y for y in outputs
        )

    def __deepcopy__(self, memo: Any) -> "Graph":
        return self

    def __repr__(self) -> str:
        return f"<Graph of size {self.size} and depth {self.depth}>"

    def __str__(self) -> str:
        names = {node: f"v{i}" for i, node in enumerate(dict.fromkeys([*self.inputs, *self.nodes]))}
        lines = [f"graph({', '.join(f'{names[node]}: {describe(node)}' for node in self.inputs)}):"]
        for node in list(names)[len(self.inputs) :]:
            literal = node.op is CONSTANT and not node.shape
            text = node.value if literal else f"{node.op.name}({', '.join(names[x] for x in node.operands)})"
            lines.append(f"  {names[node]}: {describe(node)} = {text}")
        return "\n".join([*lines, f"  return {', '.join(names[node] for node in self.outputs)}"])


def describe(x: Array) -> str:
    return f"{x.dtype}{list(x.shape)}"


def run_traced(function: Callable[..., Any], args: Any) -> Any:
    """Calls a user's function on traced values."""
    try:
        result = function(*args)
        if Overwritten.marks.nodes:
            for leaf in tree.flatten(result)[0]:
                if type(leaf) is Overwritten:
                    Overwritten.refuse(leaf)
        return result
    except Exception as error:
        raise locate(error)  # noqa: B904
    finally:
        Overwritten.release()


def stand_in(leaf: Any) -> Tensor:
    """A placeholder for values like `leaf`."""
    if type(leaf) in LEAF_TYPES or type(leaf) is Proxy:
        raise TraceError("a registered leaf type works with grad and vjp on known values, not in a traced graph")
    array = as_array(leaf)
    if array.dtype.kind not in "fiub":
        raise refuse_type(leaf)
    node = placeholder(array.shape, array.dtype)
    node.weak = is_weak(leaf)
    return node


def argument_names(function: Callable[..., Any]) -> tuple[str, ...]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return function.names if isinstance(function, Graph) else ()
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount]


def trace(function: Callable[..., Any], *example: Any) -> Graph:
    """Records `function` once, for arguments with the structure, shapes and dtypes of `example`."""
    leaves, arguments = tree.flatten(example)
    inputs = tuple(map(stand_in, leaves))
    with Scope():
        outputs, results = tree.flatten(run_traced(function, arguments.unflatten(inputs)))
        return Graph(inputs, tuple(map(as_tensor, outputs)), arguments, results, argument_names(function))
