"""Divides a lowered graph into steps. An elementwise node is computed inside the first loop that wants it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.control.cond import Cond
from autodiff.graph import Graph
from autodiff.native import arithmetic, matrices, rows
from autodiff.native.control import Branch, Control, Repeat
from autodiff.native.ir import Function
from autodiff.native.loops import Loop, Store, identity
from autodiff.native.lower import MatMul
from autodiff.native.matmul import matmul
from autodiff.native.values import Pointer
from autodiff.native.views import View
from autodiff.ops.base import as_tensor
from autodiff.ops.gather import Pool, Scatter, Take, Unpool
from autodiff.ops.linalg import Cholesky, OnMatrices, Slogdet, Solve
from autodiff.ops.ordered import Cumsum
from autodiff.ops.packed import Pick
from autodiff.ops.reduce import Reduce
from autodiff.ops.shape import Concatenate, Unslice, Unwindow
from autodiff.tensor import Tensor

MAX_FUSED = 96  # nodes. LLVM's time grows faster than the length of a block
BLAS_SIDE = 600  # a product this large in every direction repays BLAS's copying, and gets its threads
KERNELS: dict[type, Callable[..., None]] = {
    Take: rows.take,
    Scatter: rows.scatter,
    Pool: rows.pool,
    Unpool: rows.unpool,
    Cumsum: rows.cumsum,
    Solve: matrices.solve,
    Slogdet: matrices.slogdet,
    Cholesky: matrices.cholesky,
}


@dataclass(eq=False)
class Kernel:
    """One node with code of its own."""

    node: Tensor
    reads: list[View]

    @property
    def writes(self) -> list[View]:
        return [View.of(self.node)]

    def emit(self, f: Function, fault: Pointer, *pointers: Pointer) -> None:
        if isinstance(self.node.op, MatMul):
            matmul(f, self.reads[0], self.reads[1], *pointers)
        else:
            KERNELS[type(self.node.op)](f, self.node, fault, *pointers)


class Callback(Kernel):
    """One node that NumPy computes."""


Step = Loop | Kernel | Control


def copy(node: Tensor, source: View, place: View) -> Step:
    return Loop(place.shape, [Store(node, place)], loads={node: source})


def fill(node: Tensor, number: Any) -> Step:
    constant = as_tensor(np.asarray(number, node.dtype))
    return copy(constant, View.of(constant).broadcast(node.shape), View.of(node))


def _is_native(node: Tensor) -> bool:
    return all(arithmetic.is_native(x.dtype) for x in (node, *node.operands))


def _steps_of(node: Tensor, views: dict[Tensor, View]) -> list[Step]:
    """The steps that store `node`. Its loops do not yet say how they get their operands."""
    whole, operands = View.of(node), [views[x] for x in node.operands]
    if not _is_native(node):
        return [Callback(node, operands)]

    def into(x: Tensor, place: Any, combine: np.ufunc | None = None) -> Loop:
        return Loop(x.shape, [Store(x, place, combine)])

    x = node.operands[0]
    match node.op:
        case Reduce() as op:
            place = whole.reshape(op.kept(x.shape))
            assert place is not None
            return [fill(node, identity(op.combine, node.dtype)), into(x, place.broadcast(x.shape), op.combine)]
        case Unslice(place):
            return [fill(node, 0), into(x, whole.through(place, x.shape))]
        case Unwindow(place):
            return [fill(node, 0), into(x, whole.through(place, x.shape), np.add)]
        case Concatenate() as op:
            places = zip(node.operands, op.places(node.operands), strict=True)
            return [into(part, whole.through(place, part.shape)) for part, place in places]
        case MatMul() if min(*x.shape[1:], node.shape[2]) < BLAS_SIDE:
            return [Kernel(node, operands)]
        case Take() | Scatter() | Pool() | Unpool() | Cumsum() if x.size and node.dtype.kind != "b":
            return [Kernel(node, operands)]
        case OnMatrices() if matrices.fits(node):
            return [Kernel(node, operands)]
    return [Loop(node.shape, [Store(node, whole)], [node])] if arithmetic.has_code(node) else [Callback(node, operands)]


def fuse(graph: Graph, views: dict[Tensor, View]) -> list[Step]:
    """Works from the outputs back, so that all of a node's readers are placed before it is."""
    steps: list[Step] = []  # last first
    readers: dict[Tensor, list[tuple[int, Tensor]]] = defaultdict(list)  # of each buffer: the step, and through what
    for node in graph.outputs:
        readers[views[node].base].append((-1, node))

    def read(index: int, operands: Any) -> None:
        for operand in operands:
            readers[views[operand].base].append((index, operand))

    picked: dict[Tensor, dict[int, Tensor]] = defaultdict(dict)
    for node in reversed(graph.nodes):
        if node in picked:
            op: Any = node.op
            control = (Branch if isinstance(op, Cond) else Repeat)(op, node.operands, picked[node])
            control.reads = [views[x] for x in control.operands]
            steps.append(control)
            read(len(steps) - 1, control.operands)
        if not node.operands or not node.size or node not in readers:
            continue
        if isinstance(node.op, Pick):
            picked[node.operands[0]][node.op.index] = node
            continue
        first = max(index for index, _ in readers[node])
        loop = steps[first] if first >= 0 else None
        if (
            isinstance(loop, Loop)
            and len(loop.nodes) < MAX_FUSED
            and _is_native(node)
            and arithmetic.has_code(node)
            and node.shape == loop.shape
            and all(through is node for index, through in readers[node] if index == first)
        ):
            loop.nodes.append(node)
            if any(index != first for index, _ in readers[node]):
                loop.stores.append(Store(node, View.of(node)))
            read(first, node.operands)
            continue
        for step in reversed(_steps_of(node, views)):
            steps.append(step)
            if not (isinstance(step, Loop) and step.loads):
                stored = isinstance(step, Loop) and not step.nodes
                read(len(steps) - 1, [step.stores[0].node] if isinstance(step, Loop) and stored else node.operands)

    for step in steps:
        if isinstance(step, Loop) and not step.loads:
            step.nodes.reverse()
            inside = set(step.nodes)
            wanted = [step.stores[0].node, *(x for node in step.nodes for x in node.operands)]
            step.loads = {x: views[x].broadcast(step.shape) for x in wanted if x not in inside}
    return steps[::-1]
