"""A traced function, and the walks that every transformation is built on."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from autodiff import tree
from autodiff.errors import locate
from autodiff.ops.base import CONSTANT, as_array, as_tensor, placeholder
from autodiff.tensor import Array, Tensor


def ancestors(outputs: Iterable[Tensor], since: int = 0) -> list[Tensor]:
    """The outputs and all that they are computed from, operands first. Goes no further back than the serial `since`."""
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

    That is its value, unless an enclosing trace has a part in the outputs and must see what is done with it.
    """
    since = min((node.serial for node in inputs), default=0)
    dependent, path, enclosed = set(inputs), [], False
    for node in ancestors(outputs, since):
        if node in dependent or node.op is CONSTANT:
            continue
        if not dependent.isdisjoint(node.operands):
            dependent.add(node)
            path.append(node)
        elif node.serial < since or not inputs:
            enclosed = True
    return path, plain if enclosed else attrgetter("value")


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

    @functools.cached_property
    def nodes(self) -> list[Tensor]:
        return ancestors(self.outputs)

    @functools.cached_property
    def _between(self) -> tuple[list[Tensor], Callable[[Tensor], Array]]:
        return between(self.inputs, self.outputs)

    def replay(self, leaves: Sequence[Array]) -> list[Array]:
        """The flat outputs for flat inputs, whose shapes are not checked."""
        values = dict(zip(self.inputs, leaves, strict=True))
        path, use = self._between
        for node in path:
            values[node] = node.op(*[values[x] if x in values else use(x) for x in node.operands])
        return [values[node] if node in values else use(node) for node in self.outputs]

    def __call__(self, *args: Any) -> Any:
        given: list[Any] = self.arguments.flatten_up_to(args)  # type: ignore[arg-type]
        leaves = [as_array(leaf) for leaf in given]
        for leaf, node in zip(leaves, self.inputs, strict=True):
            if (leaf.shape, leaf.dtype) != (node.shape, node.dtype):
                raise TypeError(f"the graph was traced for {describe(node)}, not {describe(leaf)}")
        return self.results.unflatten(self.replay(leaves))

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
        return function(*args)
    except Exception as error:
        raise locate(error)  # noqa: B904


def trace(function: Callable[..., Any], *example: Any) -> Graph:
    """Records `function` once, for arguments with the structure, shapes and dtypes of `example`."""
    leaves, arguments = tree.flatten(example)
    inputs = tuple(placeholder(leaf.shape, leaf.dtype) for leaf in map(as_array, leaves))
    outputs, results = tree.flatten(run_traced(function, arguments.unflatten(inputs)))
    return Graph(inputs, tuple(map(as_tensor, outputs)), arguments, results)
