"""A per-sample graph as ONNX operations on any number of rows.

What depends on the row gets a first axis of rows. The rest, parameters included, is computed now and stored.
"""

import string
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autodiff import Graph, Tensor
from autodiff.graph import ancestors
from autodiff.ops.base import CONSTANT
from autodiff.ops.elementwise import Elementwise
from autodiff.transforms.expand import rebuild
from trainer.errors import InputError
from trainer.export.elementwise import elementwise
from trainer.export.writer import Value, Writer

WRITTEN_OUT = ("scan", "cond", "logaddexp")
MAX_LOOP = 1000


def written_out(graph: Graph) -> Graph:
    """The graph with its loops unrolled, and its conditionals as a choice between both branches."""

    def build(node: Any, *operands: Any) -> Any:
        if node.op.name == "scan" and node.op.length > MAX_LOOP:
            raise unsupported(f"scan over more than {MAX_LOOP:,} steps")
        return node.op.expand(*operands) if node.op.name in WRITTEN_OUT else node.op(*operands)

    while any(node.op.name in WRITTEN_OUT for node in graph.nodes):
        graph = rebuild(graph, build)
    return graph


class Translator:
    """`per_row` holds the inputs that vary; a bag's indices and weights are (rows, entries), padded with weight 0."""

    def __init__(self, w: Writer, fixed: Mapping[Tensor, np.ndarray], per_row: Mapping[Tensor, Value], rows: Value):
        self.w, self.fixed, self.per_row, self.rows = w, dict(fixed), dict(per_row), rows
        self._stored: dict[Tensor, Value] = {}

    def translate(self, output: Tensor) -> Value:
        for node in ancestors([output]):
            if node.op is CONSTANT:
                self.fixed[node] = node.value
            elif not node.size:
                self.fixed[node] = np.zeros(node.shape, node.dtype)
            elif node.operands and all(x in self.fixed for x in node.operands):
                self.fixed[node] = np.asarray(node.op.evaluate(*(self.fixed[x] for x in node.operands)))
            elif node.operands:
                self.per_row[node] = self._operation(node)
        return self.repeated(output)

    def _operation(self, node: Tensor) -> Value:
        if node.op.name in RULES:
            return RULES[node.op.name](self, node, node.op, *node.operands)
        if isinstance(node.op, Elementwise):
            operands = [self.aligned(x, node.ndim) for x in node.operands]
            if (result := elementwise(self.w, node.op.name, node.operands[-1].dtype, *operands)) is not None:
                return result
        raise unsupported(node.op.name)

    def value(self, x: Tensor) -> Value:
        if x in self.fixed and x not in self._stored:
            self._stored[x] = self.w.constant(self.fixed[x])
        return self._stored.get(x) or self.per_row[x]

    def aligned(self, x: Tensor, rank: int) -> Value:
        """`x`, ready to broadcast against rows of `rank` axes."""
        if x in self.fixed or x.ndim == rank:
            return self.value(x)
        return self.w.reshape(self.value(x), (1,) * (rank - x.ndim) + x.shape)

    def repeated(self, x: Tensor) -> Value:
        """`x` with an axis of rows, whether or not it varies."""
        if x not in self.fixed:
            return self.value(x)
        return self.w.op("Expand", self.value(x), self.w.op("Concat", self.rows, np.array(x.shape, np.int64), axis=0))


def unsupported(name: str) -> InputError:
    return InputError(
        f"The model uses `{name}`, which cannot be exported to ONNX. Write it with other NumPy functions, "
        "or serve the model with trainer.load(RUN).predict."
    )


def _rearrange(t: Translator, node: Tensor, op: Any, x: Tensor) -> Value:
    """Any operation that only picks elements: applied to their positions, it says which."""
    positions = np.asarray(op.evaluate(np.arange(x.size, dtype=np.int32).reshape(x.shape)))
    return t.w.op("Gather", t.w.reshape(t.value(x), (x.size,)), positions, axis=1)


def _unslice(t: Translator, node: Tensor, op: Any, x: Tensor) -> Value:
    positions = op.evaluate(np.arange(1, x.size + 1, dtype=np.int32).reshape(x.shape))
    after_zero = t.w.op("Pad", t.w.reshape(t.value(x), (x.size,)), [0, 1, 0, 0])
    return t.w.op("Gather", after_zero, positions, axis=1)


def _reduce(t: Translator, node: Tensor, op: Any, x: Tensor) -> Value:
    kind, axes = f"Reduce{op.name.title()}", np.array(op.axes) + 1
    if x.dtype.kind == "b":
        return t.w.cast(t.w.op(kind, t.w.cast(t.value(x), np.int32), axes, keepdims=0), bool)
    return t.w.op(kind, t.value(x), axes, keepdims=0)


def _contract(t: Translator, node: Tensor, op: Any, x: Tensor, y: Tensor) -> Value:
    if y in t.fixed and y.ndim == 2 and op.left[-1:] == op.right[:1] and op.result == op.left[:-1] + op.right[1:]:
        return t.w.op("MatMul", t.value(x), t.value(y))  # runtimes make far more of this than of Einsum
    letters = dict(zip(dict.fromkeys(op.left + op.right), string.ascii_lowercase[1:], strict=False))
    left, right, result = (
        ("" if side in t.fixed else "a") + "".join(letters[label] for label in labels)
        for side, labels in ((x, op.left), (y, op.right), (node, op.result))
    )
    return t.w.op("Einsum", t.value(x), t.value(y), equation=f"{left},{right}->{result}")


def _take(t: Translator, node: Tensor, op: Any, table: Tensor, index: Tensor) -> Value:
    if table in t.fixed or index in t.fixed:
        return t.w.op("Gather", t.value(table), t.value(index), axis=0 if table in t.fixed else 1)
    return t.w.op("GatherND", t.value(table), t.w.reshape(t.value(index), (*index.shape, 1)), batch_dims=1)


def _scatter(t: Translator, node: Tensor, op: Any, updates: Tensor, index: Tensor) -> Value:
    """A product with the one-hot indices would spread one NaN to every place, so it selects and sums."""
    rest = node.shape[1:]
    places = np.arange(op.rows, dtype=index.dtype).reshape(-1, *[1] * len(rest))
    chosen = t.w.op("Equal", t.w.reshape(t.repeated(index), (index.size, *[1] * node.ndim)), places)
    spread = t.w.op("Where", chosen, t.w.reshape(t.repeated(updates), (index.size, 1, *rest)), node.dtype.type(0))
    return t.w.op("ReduceSum", spread, [1], keepdims=0)


def _check_index(t: Translator, node: Tensor, op: Any, index: Tensor) -> Value:
    x, scalar = t.value(index), index.dtype.type
    return t.w.op("Where", t.w.op("Less", x, scalar(0)), t.w.op("Add", x, scalar(op.size)), x)


def _pool(t: Translator, node: Tensor, op: Any, table: Tensor, index: Tensor, weights: Tensor, *ends: Tensor) -> Value:
    if table not in t.fixed:
        raise unsupported("embedding_bag of a table that depends on the row")
    scales = t.w.reshape(t.value(weights), (0, *[1] * (table.ndim - 1)))
    return t.w.op("ReduceSum", t.w.op("Mul", t.w.op("Gather", t.value(table), t.value(index)), scales), [1], keepdims=0)


def _concatenate(t: Translator, node: Tensor, op: Any, *parts: Tensor) -> Value:
    return t.w.op("Concat", *(t.repeated(part) for part in parts if part.size), axis=op.axis + 1)


def _argsort(t: Translator, node: Tensor, op: Any, x: Tensor) -> Value:
    return t.w.ops("TopK", 2, t.value(x), [x.shape[op.axis]], axis=op.axis + 1, largest=0)[1]


RULES: dict[str, Callable[..., Value]] = {
    "cast": lambda t, node, op, x: t.w.cast(t.value(x), node.dtype),
    "checkindex": _check_index,
    "reshape": lambda t, node, op, x: t.w.reshape(t.value(x), node.shape),
    "transpose": lambda t, node, op, x: t.w.op("Transpose", t.value(x), perm=[0, *(axis + 1 for axis in op.axes)]),
    "broadcast": lambda t, node, op, x: t.w.op("Expand", t.aligned(x, node.ndim), [1, *node.shape]),
    "slice": _rearrange,
    "windows": _rearrange,
    "unslice": _unslice,
    "concatenate": _concatenate,
    "sum": _reduce,
    "max": _reduce,
    "min": _reduce,
    "cumsum": lambda t, node, op, x: t.w.op("CumSum", t.value(x), np.int64(op.axis + 1)),
    "argsort": _argsort,
    "contract": _contract,
    "take": _take,
    "scatter": _scatter,
    "pool": _pool,
}
