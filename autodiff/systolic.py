"""Backpropagation on a grid of cells that talk only to their neighbours, simulated cycle by cycle.

Each layer has a column of three cells. Activations move right along the top row and cotangents left along the
middle one, while the bottom row sums the parameters' gradients. A message takes one cycle to arrive.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff import algebra, tree
from autodiff.show.picture import Destination
from autodiff.show.wavefront import draw_wavefront
from autodiff.transforms.differentiate import value_and_grad, vjp

FORWARD, BACKWARD, GRADIENT = range(3)
Cell = tuple[int, int]  # row, column
Layer = Callable[[Any, Any], Any]


class Message(NamedTuple):
    sample: int
    content: Any


@dataclass(frozen=True, repr=False)
class SystolicRun:
    """`value` and `gradients` are summed over the samples. `schedule` has, for each cycle, the sample in each cell."""

    value: Any
    gradients: list[Any]
    shape: tuple[int, int]
    schedule: list[dict[Cell, int]]
    links: set[tuple[Cell, Cell]]

    @property
    def cycles(self) -> int:
        return len(self.schedule)

    @property
    def utilisation(self) -> float:
        """The share of the cells' cycles in which they worked."""
        return sum(map(len, self.schedule)) / (self.cycles * self.shape[0] * self.shape[1])

    def draw(self, path: Destination = None) -> str:
        """The wavefront as SVG, which is also written to `path`."""
        return draw_wavefront(self.schedule, self.shape[1], repr(self), path)

    _repr_svg_ = draw

    def __repr__(self) -> str:
        return f"{self.shape[0]} x {self.shape[1]} cells, {self.cycles} cycles, utilisation {self.utilisation:.0%}"


class _Column:
    """The three cells of one layer. Each takes a message from each of its sources, and yields some to send."""

    def __init__(self, index: int, layer: Layer, params: Any, loss: Callable[[int, Any], Any] | None):
        self.index, self.layer, self.params, self.loss = index, layer, params, loss
        self.gradient, self.value = algebra.zero(params), 0.0

    def sources(self, row: int) -> list[Cell]:
        if row == FORWARD:
            return [(FORWARD, self.index - 1)]
        above = (row - 1, self.index)
        return [above, (BACKWARD, self.index + 1)] if row == BACKWARD and not self.loss else [above]

    def forward(self, sample: int, x: Any) -> Iterator[tuple[Cell, Any]]:
        if self.index:
            y, pullback = vjp(self.layer, self.params, x)
        else:  # the samples need no cotangent, and may be integers
            y, pullback = vjp(lambda params: self.layer(params, x), self.params)
        if self.loss:
            value, cotangent = value_and_grad(self.loss, 1)(sample, y)
            self.value += value
            yield (BACKWARD, self.index), lambda: pullback(cotangent)
        else:
            yield (FORWARD, self.index + 1), y
            yield (BACKWARD, self.index), pullback

    def backward(self, sample: int, pullback: Callable[..., Any], *cotangent: Any) -> Iterator[tuple[Cell, Any]]:
        by_params, *by_input = pullback(*cotangent)
        yield (GRADIENT, self.index), by_params
        if by_input:
            yield (BACKWARD, self.index - 1), by_input[0]

    def accumulate(self, sample: int, gradient: Any) -> Iterator[tuple[Cell, Any]]:
        self.gradient = algebra.add(self.gradient, gradient)
        return iter(())


def _rows(nest: Any) -> list[Any]:
    leaves, structure = tree.flatten(nest)
    return [structure.unflatten(row) for row in zip(*leaves, strict=True)]


def systolic(
    layers: Sequence[Layer], params: Sequence[Any], inputs: Any, loss: Callable[..., Any], targets: Any = None
) -> SystolicRun:
    """Feeds in one row of `inputs` a cycle. Each layer is `layer(params, x)`, and a sample's loss is `loss(y)` of
    the last layer's result, or `loss(y, target)`."""
    samples = _rows(inputs)
    extras = [()] * len(samples) if targets is None else [(target,) for target in _rows(targets)]
    if not layers or not samples or len(params) != len(layers) or len(extras) != len(samples):
        raise ValueError(
            "systolic needs at least one layer and one sample, parameters for each layer and as many targets as samples"
        )
    columns = [_Column(i, layer, own, None) for i, (layer, own) in enumerate(zip(layers, params, strict=True))]
    columns[-1].loss = lambda sample, y: loss(y, *extras[sample])
    wires: dict[tuple[Cell, Cell], deque[Message]] = defaultdict(deque)
    wires[(FORWARD, -1), (FORWARD, 0)].extend(map(Message._make, enumerate(samples)))
    schedule, links = [], set()
    while any(wires.values()):
        busy, sent = {}, []
        for column in columns:
            for row, work in enumerate((column.forward, column.backward, column.accumulate)):
                cell = row, column.index
                queues = [wires[source, cell] for source in column.sources(row)]
                if all(queues):
                    messages = [queue.popleft() for queue in queues]
                    sample = busy[cell] = messages[0].sample
                    results = work(sample, *(message.content for message in messages))  # type: ignore[operator]
                    sent += [((cell, target), Message(sample, content)) for target, content in results]
        for link, message in sent:
            wires[link].append(message)
            links.add(link)
        schedule.append(busy)
    return SystolicRun(columns[-1].value, [column.gradient for column in columns], (3, len(columns)), schedule, links)
