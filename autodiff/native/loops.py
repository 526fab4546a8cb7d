"""One nest of vector loops: it reads some views, computes elementwise nodes in registers and writes some views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autodiff.native import arithmetic
from autodiff.native.ir import Function
from autodiff.native.machine import host
from autodiff.native.values import Index, Pointer, Value, literal
from autodiff.native.views import View
from autodiff.ops.base import CONSTANT
from autodiff.tensor import Shape, Tensor

SHORT_BODY = 6  # nodes. Such a body takes several vectors at once, to hide the latency of its sums
LONG_SUM = 1024  # terms in each lane. More are added up in float64, as float32 would lose their digits
NEAR = 4  # elements


class Store(NamedTuple):
    node: Tensor
    place: View
    combine: np.ufunc | None = None  # with what is there, so that a place with a stride of 0 makes a reduction


class Axis(NamedTuple):
    size: int
    strides: Shape  # one for each view


def identity(combine: np.ufunc, dtype: np.dtype) -> Any:
    if combine is np.add:
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine is np.maximum else np.iinfo(dtype).max
    return combine is np.minimum if dtype.kind == "b" else -math.inf if combine is np.maximum else math.inf


def is_literal(view: View) -> bool:
    return view.base.op is CONSTANT and view.base.size == 1


def order_axes(shape: Shape, views: Sequence[View], lanes: int) -> list[Axis]:
    """The loops from the outside in: as few as the strides allow, and last the one that vectorises best."""
    axes = [Axis(size, tuple(view.strides[i] for view in views)) for i, size in enumerate(shape) if size != 1]
    axes.sort(key=lambda axis: -sum(map(abs, axis.strides)))
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].strides == tuple(stride * axis.size for stride in axis.strides):
            axis = Axis(merged.pop().size * axis.size, axis.strides)
        merged.append(axis)

    def cost(axis: Axis) -> float:
        scattered = sum(stride not in (0, 1) for stride in axis.strides)
        return scattered + (len(views) + 1) / min(axis.size, lanes)

    inner = min(reversed(merged), key=cost, default=Axis(1, (0,) * len(views)))
    return [*(axis for axis in merged if axis is not inner), inner]


@dataclass(eq=False)
class Loop:
    shape: Shape
    stores: list[Store]  # only the first may combine
    nodes: list[Tensor] = field(default_factory=list)  # in order
    loads: dict[Tensor, View] = field(default_factory=dict)  # the operands that are not among the nodes

    @property
    def reads(self) -> list[View]:
        return [view for view in self.loads.values() if not is_literal(view)]

    @property
    def writes(self) -> list[View]:
        return [store.place for store in self.stores]

    def emit(self, f: Function, fault: Pointer, *pointers: Pointer) -> None:
        if 0 in self.shape:
            return
        widest = max((x.dtype for x in [*self.nodes, *self.loads]), key=lambda dtype: dtype.itemsize)
        lanes = min(host().lanes(widest), 16)
        *outer, inner = order_axes(self.shape, self.reads + self.writes, lanes)
        is_short = len(self.nodes) <= SHORT_BODY and all(map(arithmetic.is_cheap, self.nodes))
        if is_short and inner.size >= 4 * lanes and set(inner.strides) <= {0, 1}:
            lanes *= 4
        loaded = [node for node, view in self.loads.items() if not is_literal(view)]
        fixed = {x: literal(f, v.base.value.item(), x.dtype) for x, v in self.loads.items() if is_literal(v)}
        for node, view, pointer in zip(loaded, self.reads, pointers, strict=False):
            if not any(view.strides):
                fixed[node] = pointer[0]

        first, target = self.stores[0], len(loaded)
        folds = first.combine is not None and inner.strides[target] == 0
        kept = len(outer)  # the loops inside these all add to one element, which stays in a register
        while folds and kept and outer[kept - 1].strides[target] == 0:
            kept -= 1
        if first.combine is not None:
            combine = arithmetic.UFUNCS[first.node.dtype.kind][first.combine.__name__]
            neutral = identity(first.combine, first.node.dtype)
            terms = math.prod(axis.size for axis in [*outer[kept:], inner]) // lanes
            wide = first.node.dtype.kind == "f" and first.combine is np.add and terms > LONG_SUM
            running = np.dtype(np.float64) if wide else first.node.dtype

        for position in f.grid([axis.size for axis in outer[:kept]]):
            row = _advance(pointers, outer[:kept], position)
            if folds:
                total = f.variable(literal(f, neutral, running, min(lanes, inner.size)))
            for rest in f.grid([axis.size for axis in outer[kept:]]):
                starts = _advance(row, outer[kept:], rest)
                for start, width in f.chunks(inner.size, lanes):
                    at = list(zip(_advance(starts, [inner], [start]), inner.strides, strict=True))
                    values = {node: value.splat(width) for node, value in fixed.items()}
                    values |= {x: _load(*where, width) for x, where in zip(loaded, at, strict=False) if x not in fixed}
                    self._compute(values, fault)
                    for store, (pointer, stride) in zip(self.stores, at[target:], strict=True):
                        value = values[store.node]
                        if store.combine is None:
                            pointer.store(value, stride)
                        elif folds:
                            total.set(combine(total.get(), value.astype(running).resize(total.initial.lanes, neutral)))
                        else:
                            pointer.store(combine(_load(pointer, stride, width), value), stride)
            if folds:
                row[target][0] = combine(row[target][0].astype(running), total.get().fold(combine, neutral))

    def _compute(self, values: dict[Tensor, Value], fault: Pointer) -> None:
        for node in self.nodes:
            values[node] = arithmetic.compute(node, [values[x] for x in node.operands], fault)


def _load(pointer: Pointer, stride: int, lanes: int) -> Value:
    """Elements that lie close together are loaded with those between, and then picked out."""
    if lanes == 1 or stride == 1 or not 0 < abs(stride) <= NEAR:
        return pointer.load(lanes, stride)
    lowest = min(0, stride * (lanes - 1))
    return (pointer + lowest).load(abs(stride) * (lanes - 1) + 1).shuffle([i * stride - lowest for i in range(lanes)])


def _advance(pointers: Sequence[Pointer], axes: Sequence[Axis], position: Sequence[Index]) -> list[Pointer]:
    moved = list(pointers)
    for axis, index in zip(axes, position, strict=True):
        moved = [p + index * stride if stride else p for p, stride in zip(moved, axis.strides, strict=True)]
    return moved
