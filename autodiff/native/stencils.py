"""Computes a large sum of shifted parts, such as the gradient of `x[1:] - x[:-1]`, in one pass over memory.

It is cut where a part begins or ends. Within each stretch it is elementwise, and so fuses into one loop.
"""

import itertools

import numpy as np

from autodiff.graph import Graph
from autodiff.native.arithmetic import is_native, is_repeatable
from autodiff.ops.base import as_tensor
from autodiff.ops.shape import Slice, Unslice, broadcast
from autodiff.tensor import Array, Tensor
from autodiff.transforms.expand import rebuild
from autodiff.transforms.simplify import simplify

MAX_NODES, MAX_STRETCHES = 32, 5  # each stretch gets its own copy of the nodes


def sums_of_parts(graph: Graph) -> set[Tensor]:
    """The sums that have a part of an array among their terms, as the gradient of one that was sliced has."""
    sums: set[Tensor] = set()
    for node in graph.nodes:
        if node.op.name == "add" and is_native(node.dtype) and all(x.shape == node.shape for x in node.operands):
            sums.update(node for x in node.operands if x in sums or isinstance(x.op, Unslice))
    return sums


def _cheap_ancestors(total: Tensor) -> list[Tensor]:
    found = [total]
    for node in found:
        for x in node.operands:
            if len(found) < MAX_NODES and (is_repeatable(x) or isinstance(x.op, Unslice)) and x not in set(found):
                found.append(x)
    return found


def _in_stretches(total: Tensor) -> Array:
    nodes = _cheap_ancestors(total)
    parts = {x: x.op.place for x in nodes if isinstance(x.op, Unslice) and x.shape == total.shape}
    axes = {i for place in parts.values() for i, size in enumerate(place.shape) if size != total.shape[i]}
    if len(axes) != 1 or any(set(place.steps) != {1} for place in parts.values()):
        return total
    axis = axes.pop() - total.ndim  # from the end, as operands broadcast
    spans = {x: range(place.starts[axis], place.starts[axis] + place.shape[axis]) for x, place in parts.items()}
    ends = sorted({0, total.shape[axis], *(end for span in spans.values() for end in (span.start, span.stop))})
    if len(ends) > MAX_STRETCHES + 1:
        return total
    cheap = set(filter(is_repeatable, nodes))
    known: dict[tuple[Tensor, Slice], Array] = {}

    def cut(x: Tensor, start: int, count: int) -> Array:
        if x.ndim < -axis or x.shape[axis] == 1:
            return x
        stretch, span = Slice.along(x.shape, axis + x.ndim, start, count), spans.get(x)
        if span and start in span and start + count <= span.stop:
            return cut(x.operands[0], start - span.start, count)
        if span and (start >= span.stop or start + count <= span.start):
            return as_tensor(np.zeros((), x.dtype))
        if (x, stretch) not in known:
            known[x, stretch] = x.op(*(cut(y, start, count) for y in x.operands)) if x in cheap else stretch(x)
        return known[x, stretch]

    shapes = {a: Slice.along(total.shape, axis + total.ndim, a, b - a).shape for a, b in itertools.pairwise(ends)}
    return np.concatenate([broadcast(cut(total, a, shape[axis]), shape) for a, shape in shapes.items()], axis)


def cut_stencils(graph: Graph) -> Graph:
    sums = sums_of_parts(graph)
    whole = set(filter(is_repeatable, sums)) - {x for node in sums for x in node.operands}
    if not whole:
        return graph
    return simplify(rebuild(graph, lambda node, *xs: _in_stretches(node.op(*xs)) if node in whole else node.op(*xs)))
