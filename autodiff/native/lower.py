"""Rewrites a graph into the primitives that have code, and finds where each node's elements lie."""

from dataclasses import dataclass

import numpy as np

from autodiff.graph import Graph, trace
from autodiff.native.arithmetic import is_native
from autodiff.native.stencils import cut_stencils
from autodiff.native.views import VIEWING, View
from autodiff.ops.base import CONSTANT, Op, Type, as_tensor
from autodiff.ops.contract import Contract
from autodiff.ops.elementwise import Copy, Logaddexp, Relu, Sigmoid, Softplus, StopGradient
from autodiff.ops.gather import Pool, Scatter, Take, Unpool
from autodiff.ops.linalg import OnMatrices
from autodiff.ops.ordered import Cumsum
from autodiff.ops.packed import Packed
from autodiff.tensor import Array, Tensor
from autodiff.transforms.expand import inline
from autodiff.transforms.simplify import reorder_products, simplify

COMPOSED = (Relu, Sigmoid, Softplus, StopGradient)  # their NumPy meaning can itself be traced
NEED_DENSE = (Take, Scatter, Pool, Unpool, Cumsum, OnMatrices, Packed)


@dataclass(frozen=True)
class MatMul(Op):
    """(count, m, k) times (count, k, n)."""

    def infer(self, x: Array, y: Array) -> Type:
        return (*x.shape[:2], y.shape[2]), x.dtype

    def evaluate(self, x: Array, y: Array) -> Array:
        return x @ y


def _product(x: Array, y: Array) -> Array:
    """Where one side is a vector, a fused loop streams through the other as fast as it can be read."""
    (_, m, k), n = x.shape, y.shape[2]
    if not is_native(x.dtype) or (x.dtype.kind == "f" and min(m, k, n) > 1):
        return MatMul()(x, y)
    return x * y if k == 1 else np.sum(x[..., None] * y[:, None], 2, x.dtype)


def _expand(graph: Graph) -> Graph:
    def expanded(*inputs: Tensor) -> list[Array]:
        new: dict[Tensor, Array] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            operands = [new[x] for x in node.operands]
            if not operands:
                new.setdefault(node, node)
            elif isinstance(node.op, Contract):
                new[node] = node.op.by_matmul(operands[0], operands[1], _product)
            elif isinstance(node.op, Logaddexp):
                new[node] = node.op.expand(operands[0], operands[1])
            else:
                new[node] = as_tensor((node.op.evaluate if isinstance(node.op, COMPOSED) else node.op)(*operands))
        return [new[node] for node in graph.outputs]

    return trace(expanded, *graph.inputs)


def lower(graph: Graph) -> tuple[Graph, dict[Tensor, View]]:
    """The graph over flat inputs and outputs, with a Copy wherever strides cannot say what is wanted."""
    graph = cut_stencils(simplify(_expand(reorder_products(inline(graph)))))
    views = {node: View.of(node) for node in graph.inputs}
    new = {node: node for node in graph.inputs}
    copies: dict[Tensor, Tensor] = {}

    def dense(node: Tensor) -> Tensor:
        if not views[node].is_dense and node not in copies:
            copies[node] = Tensor(Copy(), (node,), node.shape, node.dtype)
            views[copies[node]] = View.of(copies[node])
        return copies.get(node, node)

    for old in graph.nodes:
        if old in new:
            continue
        if not old.operands and old.op is not CONSTANT:
            raise ValueError("a graph that uses values of an enclosing trace cannot be compiled")
        operands, view = tuple(new[x] for x in old.operands), None
        if isinstance(old.op, NEED_DENSE):
            operands = tuple(map(dense, operands))
        elif isinstance(old.op, VIEWING) and old.size:
            view = views[operands[0]].through(old.op, old.shape)
            if view is None:
                operands = (dense(operands[0]),)
                view = views[operands[0]].through(old.op, old.shape)
        node = new[old] = Tensor(old.op, operands, old.shape, old.dtype, old.value)
        views[node] = view or View.of(node)
    return Graph(graph.inputs, tuple(new[node] for node in graph.outputs), graph.arguments, graph.results), views
