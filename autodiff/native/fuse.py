"""Divides a lowered graph into steps. An elementwise node is computed inside the first loop that wants it,
or inside each of them where that is cheaper than storing it."""

import itertools
from collections import Counter, defaultdict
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
from autodiff.native.rectified import product
from autodiff.native.stencils import sums_of_parts
from autodiff.native.values import Pointer
from autodiff.native.views import View
from autodiff.ops.base import as_tensor
from autodiff.ops.elementwise import Copy
from autodiff.ops.gather import Pool, Scatter, Take, Unpool
from autodiff.ops.linalg import Cholesky, OnMatrices, Slogdet, Solve
from autodiff.ops.ordered import Cumsum
from autodiff.ops.packed import Pick
from autodiff.ops.reduce import Reduce
from autodiff.ops.shape import Concatenate, Reshape, Transpose, Unslice, Unwindow
from autodiff.tensor import Tensor

MAX_FUSED = 96  # nodes. LLVM's time grows faster than the length of a block
MAX_REPEATED = 12  # cheap nodes, which take less time than storing a large result and loading it again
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
            product(f, self.reads[0], self.reads[1], *pointers)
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


def _into(x: Tensor, place: Any, combine: np.ufunc | None = None) -> Loop:
    """Stores `x`. Where that only rearranges another node, the place is rearranged instead, and that node can fuse."""
    while x.size and isinstance(x.op, Transpose | Reshape):
        (source,) = x.operands
        undo = Transpose(tuple(np.argsort(x.op.axes))) if isinstance(x.op, Transpose) else Reshape(source.shape)
        if (moved := place.through(undo, source.shape)) is None:
            break
        x, place = source, moved
    return Loop(x.shape, [Store(x, place, combine)])


def _add_parts(node: Tensor, inner: set[Tensor]) -> list[Step]:
    """Adds each term of a sum of parts, and of the `inner` ones in it, where it lies: none is padded with zeros."""
    whole, terms = View.of(node), list(node.operands)
    for term in terms:
        terms += term.operands if term in inner else ()
    full = [x for x in terms if x not in inner and not isinstance(x.op, Unslice)]
    parts = [(x.operands[0], x.op.place) for x in terms if isinstance(x.op, Unslice)]
    return [
        _into(full[0], whole) if full else fill(node, 0),
        *(_into(x, whole, np.add) for x in full[1:]),
        *(_into(x, whole.through(place, x.shape), np.add) for x, place in parts),
    ]


def _repeatable(graph: Graph, views: dict[Tensor, View]) -> set[Tensor]:
    """The large nodes that follow in a few cheap operations from little more memory than they would fill."""
    found: dict[Tensor, tuple[set[Tensor], set[Tensor]]] = {}  # the operations, and the buffers that they start from
    for node in graph.nodes:
        if arithmetic.is_repeatable(node):
            each = [
                found[x] if x in found and x.shape == node.shape else (set(), {views[x].base}) for x in node.operands
            ]
            operations, buffers = {node}.union(*(x for x, _ in each)), {x for _, bases in each for x in bases}
            if len(operations) <= MAX_REPEATED and sum(x.nbytes for x in buffers) < 1.5 * node.nbytes:
                found[node] = operations, buffers
    return set(found)


def _steps_of(node: Tensor, views: dict[Tensor, View]) -> list[Step]:
    """The steps that store `node`. Its loops do not yet say how they get their operands."""
    whole, operands = View.of(node), [views[x] for x in node.operands]
    if not _is_native(node):
        return [Callback(node, operands)]
    x = node.operands[0]
    match node.op:
        case Reduce() as op:
            place = whole.reshape(op.kept(x.shape))
            assert place is not None
            return [fill(node, identity(op.combine, node.dtype)), _into(x, place.broadcast(x.shape), op.combine)]
        case Copy():
            return [_into(x, whole)]
        case Unslice(place):
            return [fill(node, 0), _into(x, whole.through(place, x.shape))]
        case Unwindow(place):
            return [fill(node, 0), _into(x, whole.through(place, x.shape), np.add)]
        case Concatenate() as op:
            places = zip(node.operands, op.places(node.operands), strict=True)
            return [_into(part, whole.through(place, part.shape)) for part, place in places]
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

    def hosts(node: Tensor) -> set[int]:
        """The loops that could compute the node for themselves."""
        if not (_is_native(node) and arithmetic.has_code(node)):
            return set()
        direct = {i for i, _ in readers[node]} - {i for i, through in readers[node] if through is not node}
        roomy = (i for i in direct if i in loops_at and len(loops_at[i].nodes) < MAX_FUSED)
        return {i for i in roomy if loops_at[i].shape == node.shape}

    uses = Counter(itertools.chain(graph.outputs, *(node.operands for node in graph.nodes)))
    sums, repeatable = sums_of_parts(graph), _repeatable(graph, views)
    inner_sums = {node for node in sums if uses[node] == 1}
    loops_at: dict[int, Loop] = {}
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
        loops = sorted(hosts(node), reverse=True) if node not in sums else []
        reading = {index for index, _ in readers[node]}
        if loops and loops[0] == max(reading):
            loops = loops if node in repeatable and len(loops) == len(reading) else loops[:1]
            for index in loops:
                loops_at[index].nodes.append(node)
                read(index, node.operands)
            if len(loops) < len(reading):
                loops_at[loops[0]].stores.append(Store(node, View.of(node)))
            continue
        for step in reversed(_add_parts(node, inner_sums) if node in sums else _steps_of(node, views)):
            if isinstance(step, Loop):
                loops_at[len(steps)] = step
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
