"""Gives every buffer its place before the first call: an argument, or a stretch of one workspace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from autodiff.graph import Graph
from autodiff.native.arithmetic import is_native
from autodiff.native.control import Control
from autodiff.native.fuse import Callback, Step, copy, fuse
from autodiff.native.loops import Loop
from autodiff.native.lower import lower
from autodiff.native.machine import LINE
from autodiff.native.split import Parts, split
from autodiff.native.views import View
from autodiff.ops.base import CONSTANT, placeholder
from autodiff.ops.elementwise import Copy
from autodiff.tensor import Tensor

HEADER = 2 * LINE  # the start of the workspace records a fault, and holds the callback and what threads share


class Place(NamedTuple):
    argument: int  # 0 is the workspace; then come the inputs and the outputs
    offset: int = 0


class Layout(NamedTuple):
    steps: list[Step]
    places: dict[Tensor, Place]
    size: int
    constants: list[tuple[int, np.ndarray]]  # with their offsets
    parts: dict[Step, Parts]

    @property
    def is_shared(self) -> bool:
        """Whether there is work for other threads."""
        inner = [layout for step in self.steps if isinstance(step, Control) for layout in step.layouts]
        return bool(self.parts) or any(layout.is_shared for layout in inner)


def _overwrites(step: Step, old: Tensor, new: Tensor) -> bool:
    """Whether the step reads each element of `old` just before it writes the same element of `new`."""
    return (
        isinstance(step, Loop)
        and (old.size, old.dtype) == (new.size, new.dtype)
        and all(view.is_whole for view in step.reads if view.base is old)
        and all(s.place.is_whole and s.combine is None for s in step.stores if s.place.base is new)
    )


def _last_reads(steps: Sequence[Step]) -> dict[Tensor, int]:
    return {view.base: i for i, step in enumerate(steps) for view in step.reads}


def _place_outputs(
    graph: Graph, views: dict[Tensor, View], steps: list[Step], in_place: Mapping[int, int]
) -> dict[Tensor, Place]:
    """An output is computed where the caller wants it if it can be, and else copied there by a last step."""
    places = {node: Place(1 + i) for i, node in enumerate(graph.inputs)}
    last_read = _last_reads(steps) | {views[node].base: len(steps) for node in graph.outputs}
    first_write = {view.base: i for i, step in reversed(list(enumerate(steps))) for view in step.writes}
    for i, node in enumerate(graph.outputs):
        view, written = views[node], first_write.get(views[node].base)
        direct = written is not None and view.is_whole and view.base not in places
        if direct and written is not None and i in in_place:
            old = graph.inputs[in_place[i]]
            read = last_read.get(old, -1)
            direct = read < written or (read == written and _overwrites(steps[read], old, view.base))
        target = view.base if direct else placeholder(node.shape, node.dtype)
        places[target] = Place(1 + len(graph.inputs) + i)
        if not direct and is_native(node.dtype):
            steps.append(copy(node, view, View.of(target)))
        elif not direct:
            target.op = Copy()
            steps.append(Callback(target, [view]))
    return places


def lay_out(graph: Graph, in_place: Mapping[int, int], threads: int, start: int = HEADER) -> Layout:
    """A buffer takes over the place of the latest one of its size to die, which is still in the cache."""
    graph, views = lower(graph)
    steps, parts = split(fuse(graph, views), threads)
    places = _place_outputs(graph, views, steps, in_place)
    last_read, size = _last_reads(steps), start
    free: dict[int, list[Place]] = defaultdict(list)
    constants: list[tuple[int, np.ndarray]] = []

    def length(node: Tensor) -> int:
        return -(-node.size * node.dtype.itemsize // LINE) * LINE + LINE  # the extra line staggers powers of two

    for i, step in enumerate(steps):
        read = dict.fromkeys(view.base for view in step.reads)
        dying = [x for x in read if last_read[x] == i and x.op is not CONSTANT and x in places and not places[x][0]]
        for node in [*read, *(view.base for view in step.writes)]:
            if node in places:
                continue
            heir = None if node in read else next((x for x in dying if _overwrites(step, x, node)), None)
            if heir is not None:
                dying = [x for x in dying if x is not heir]
                places[node] = places[heir]
            elif free[length(node)] and node not in read:
                places[node] = free[length(node)].pop()
            else:
                places[node], size = Place(0, size), size + length(node)
        for node in dying:
            free[length(node)].append(places[node])
        for body in step.bodies if isinstance(step, Control) else ():
            step.layouts.append(inner := lay_out(body, {}, threads, size))  # type: ignore[union-attr]
            size = inner.size
            constants += inner.constants
    constants += [(place.offset, node.value) for node, place in places.items() if node.op is CONSTANT]
    return Layout(steps, places, size, constants, parts)
