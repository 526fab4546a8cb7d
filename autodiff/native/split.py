"""Divides large steps into parts that threads can run in any order, with the same result."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from autodiff.native.fuse import Kernel, Step, fill
from autodiff.native.loops import Loop, Store, identity
from autodiff.native.lower import MatMul
from autodiff.native.views import View
from autodiff.ops.base import placeholder

MIN_WORK = 1 << 17  # operations on elements, or some tens of microseconds: less does not repay moving the data
PRODUCTS_PER_OPERATION = 2
MAX_PARTIAL = 1 << 12  # elements of a reduction's result, of which each part may have a copy


class Parts(NamedTuple):
    """`each`, so many `times`, with the step's views `offsets` further on every time; and then `rest`, if any."""

    times: int
    offsets: list[int]
    each: Any
    rest: Any


def _cut(view: View, axis: int, size: int) -> View:
    return view._replace(shape=(*view.shape[:axis], size, *view.shape[axis + 1 :]))


def _deal(size: int, wanted: int) -> tuple[int, int]:
    """The count and the size of the parts. Where they come out even, there is no rest to compile."""
    count = next((n for n in range(wanted, 4 * wanted + 1) if size % n == 0), min(wanted, size))
    return count, size // count


def _is_disjoint(store: Store, axis: int) -> bool:
    """Whether different positions along the axis write different elements."""
    if store.combine is None:
        return True
    shape, strides = store.place.shape, store.place.strides
    moving = store.place._replace(
        shape=tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True))
    )
    span = sum((shape[i] - 1) * abs(strides[i]) for i in range(len(shape)) if i != axis)
    return strides[axis] != 0 and (moving.is_dense or abs(strides[axis]) > span)


def _split_loop(loop: Loop, wanted: int) -> Iterator[tuple[Step, Parts | None]]:
    first, views = loop.stores[0], loop.reads + loop.writes
    target = first.place.base
    axes = [axis for axis, size in enumerate(loop.shape) if size >= wanted]
    axes = [i for i in axes if _is_disjoint(first, i) or (not first.place.strides[i] and target.size <= MAX_PARTIAL)]
    if not axes:
        yield loop, None
        return
    axis = max(axes, key=lambda i: sum(abs(view.strides[i]) for view in views))
    count, size = _deal(loop.shape[axis], wanted)
    rest = loop.shape[axis] - count * size
    offsets = [view.strides[axis] * size for view in views]
    private = not _is_disjoint(first, axis)
    if private:  # each part reduces into a row of its own, on cache lines of its own
        assert first.combine is not None
        partial = placeholder((count + bool(rest), target.size + 64), target.dtype)
        yield fill(partial, identity(first.combine, target.dtype)), None
        loop = dataclasses.replace(
            loop, stores=[first._replace(place=first.place._replace(base=partial)), *loop.stores[1:]]
        )
        offsets[len(loop.reads)] = partial.shape[1]

    def part(size: int) -> Loop:
        stores = [store._replace(place=_cut(store.place, axis, size)) for store in loop.stores]
        return Loop(
            stores[0].place.shape, stores, loop.nodes, {x: _cut(view, axis, size) for x, view in loop.loads.items()}
        )

    yield loop, Parts(count, offsets, part(size), part(rest) if rest else None)
    if private:
        rows = _cut(View.of(partial), 1, target.size)
        total = View(target, rows.shape, (0, int(target.size > 1)))
        yield Loop(rows.shape, [Store(partial, total, first.combine)], loads={partial: rows}), None


def _split_product(step: Kernel, wanted: int) -> Parts:
    """By matrices, or where there is only one, by its rows."""
    left, right = step.reads
    axis = int(left.shape[0] == 1)
    count, size = _deal(left.shape[axis], wanted)
    rest = left.shape[axis] - count * size

    def part(size: int) -> Kernel:
        return Kernel(step.node, [_cut(left, axis, size), right if axis else _cut(right, 0, size)])

    offsets = [left.strides[axis], 0 if axis else right.strides[0], step.writes[0].strides[axis]]
    return Parts(count, [offset * size for offset in offsets], part(size), part(rest) if rest else None)


def _work(step: Step) -> int:
    """Of the steps that can be divided."""
    if isinstance(step, Loop):
        return math.prod(step.shape) * (1 + len(step.nodes))
    is_product = type(step) is Kernel and isinstance(step.node.op, MatMul)
    return step.writes[0].base.size * step.reads[0].shape[2] // PRODUCTS_PER_OPERATION if is_product else 0


def split(steps: list[Step], threads: int) -> tuple[list[Step], dict[Step, Parts]]:
    """The steps again, and the parts of those that are worth dividing."""
    found: list[tuple[Step, Parts | None]] = []
    for step in steps:
        if threads == 1 or _work(step) < MIN_WORK:
            found.append((step, None))
        elif isinstance(step, Loop):
            found += _split_loop(step, 2 * threads)
        elif isinstance(step, Kernel):
            found.append((step, _split_product(step, threads)))
    return [step for step, _ in found], {step: parts for step, parts in found if parts}
