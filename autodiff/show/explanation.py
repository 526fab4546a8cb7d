"""Every value of one call, beside its gradient."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from autodiff import algebra
from autodiff.capture import Scope
from autodiff.errors import TraceError
from autodiff.graph import argument_names, describe
from autodiff.ops.base import CONSTANT
from autodiff.ops.packed import Packed
from autodiff.show.picture import GREEN, GREY, RED, Destination, caption, leaf_names, line, render, save
from autodiff.tensor import Tensor, is_weak
from autodiff.transforms.backward import backpropagate
from autodiff.transforms.differentiate import Tape, zero_of

SHOWN = 4  # elements of an array


class Row(NamedTuple):
    name: str
    formula: str
    value: Any
    gradient: Any  # None for constants and integers


def _brief(x: Any) -> str:
    if not isinstance(x, np.ndarray | np.generic):
        return "" if x is None else type(x).__name__
    numbers = [f"{number + 0:.4g}" if x.dtype.kind == "f" else str(number) for number in x.ravel()[:SHOWN].tolist()]
    return f"[{', '.join(numbers + ['…'] * (x.size > SHOWN))}]" if x.shape else numbers[0]


class Explanation:
    """Print it for a table, or `draw` it; a notebook shows the picture. Indexing by name gives a `Row`."""

    def __init__(self, rows: dict[Tensor, Row], tape: Tape):
        self._rows, self._tape = rows, tape

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows.values())

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self}[name]

    def __repr__(self) -> str:
        cells = [Row._fields, *((row.name, row.formula, _brief(row.value), _brief(row.gradient)) for row in self)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def draw(self, path: Destination = None) -> str:
        """An SVG with values in green and gradients in red, which is also written to `path`."""
        labels, variables = {}, set(self._tape.variables)
        for node, row in self._rows.items():
            lines = labels[node] = [line(row.name if node in variables else caption(node), size=12)]
            lines += [line(describe(node), GREY, 9)] if node.shape else []
            if (node.shape or node.op is not CONSTANT) and not isinstance(node.op, Packed):
                lines.append(line(_brief(row.value), GREEN))
            lines += [] if row.gradient is None else [line(_brief(row.gradient), RED)]
        return save(render(labels, variables, self._tape.outputs), path)

    _repr_svg_ = draw


def explain(function: Callable[..., Any], *args: Any) -> Explanation:
    """The value of every node of `function(*args)`, and the gradient by it of the result's sum."""
    with Scope():
        tape = Tape(function, [x * 1.0 if is_weak(x) else x for x in args])
    if any(output.value is None for output in tape.outputs):
        raise TraceError("explain needs known values: call it outside jit, vmap and trace")
    seeds = [(y, (algebra.one(y.value), None)) for y in tape.outputs]
    found = backpropagate(tape.variables, tape.path, seeds, lambda node: node.value, keep=True)
    names = dict(zip(tape.variables, leaf_names(tape.arguments, argument_names(function)), strict=True))
    used = [x for node in tape.path for x in (*node.operands, node)]
    rows: dict[Tensor, Row] = {}
    for node in dict.fromkeys([*tape.variables, *used, *tape.outputs]):
        formula = "input" if node in names else node.op.name
        if node not in names:
            names[node] = f"v{len(rows) - len(tape.variables) + 1}"
            formula += f"({', '.join(names.get(x, '?') for x in node.operands)})" if node.operands else ""
        varies = node.dtype.kind in "fO" and node.op is not CONSTANT and not isinstance(node.op, Packed)
        gradient = None if not varies else found[node][0] if node in found else zero_of(node)
        rows[node] = Row(names[node], formula, node.value, gradient)
    return Explanation(rows, tape)
