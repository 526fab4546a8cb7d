"""The code of a server shard: sum the gradients that came, and pass each element through the optimizer."""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from autodiff.native.inline import inline
from autodiff.native.ir import Function, Variable
from autodiff.native.machine import host
from autodiff.native.rows import prefetch_row
from autodiff.native.values import Index, Pointer, Value, literal
from trainer.job import PARAMETERS
from trainer.server.memory import WEIGHT, Memory
from trainer.server.merge import Merger
from trainer.server.sharding import BLOCK


class Shards:
    """A host's shards, as one process updates them with the gradients in some sources.

    Where a method takes a shard, None means the whole gradient, whoever holds its parameters.
    """

    def __init__(self, memory: Memory, sources: range):
        self.memory, self.job, self.sources = memory, memory.job, sources
        self.held = self.job.sharding.shards_on(memory.host)
        self.dense = [memory.gradients[source] for source in sources]
        self.mergers = {table: Merger(memory, table) for table in self.job.sharding.tables}
        self.lanes = min(host().lanes(self.job.model.dtype), BLOCK)

    def mean_scale(self, f: Function) -> Value:
        """Workers send sums, so the mean is over rows however unequal their shares."""
        weight = functools.reduce(operator.add, (f.address(self.memory.totals[i])[WEIGHT] for i in self.sources))
        return (weight > 0).select(1 / weight, 0)

    def merge(self, f: Function, shard: Index | None) -> None:
        """Sources are added in order."""
        for merger in self.mergers.values():
            merger.clear(f, self._place(shard))
            for source in f.range(self.sources.start, self.sources.stop):
                f.outline(merger.add, self._place(shard), source, shard)

    def squares(self, f: Function, shard: Index | None, scale: Value) -> Value:
        """The squared norm of the scaled gradient. Comes after `merge`."""
        total = self._total(f)
        for gradient, *_ in self._vectors(f, shard, scale, []):
            _add_squares(total, gradient)
        return total.get().fold(operator.add, 0).astype(np.float64)

    def apply(self, f: Function, shard: Index, scale: Value, coefficients: list[Value]) -> Value:
        """One update. Comes after `merge`, and returns as `squares`."""
        total = self._total(f)
        for gradient, places, i in self._vectors(f, shard, scale, [PARAMETERS, *self.job.optimizer.slots]):
            _add_squares(total, gradient)
            old, *slots = (place.load(gradient.lanes) for place in places)
            new, slots = inline(self.job.optimizer.update, old, gradient, tuple(slots), tuple(coefficients))
            for place, value in zip(places, [new, *slots], strict=True):
                place.store(value)
            if i is not None:
                self._moved(i, old, new)
        return total.get().fold(operator.add, 0).astype(np.float64)

    def _moved(self, i: Index, old: Value, new: Value) -> None:
        """Told of each update to the dense parameters."""

    def _place(self, shard: Index | None) -> Index:
        """Among the sums of the tables' rows."""
        return len(self.held) + self.sources.start if shard is None else shard - self.held.start

    def _stretch(self, f: Function, shard: Index | None) -> Iterator[Index]:
        """Where each vector of the dense parameters starts."""
        sharding = self.job.sharding
        ends = (0, sharding.shards) if shard is None else (shard, shard + 1)
        start, stop = (sharding.dense_size // BLOCK * end // sharding.shards * BLOCK for end in ends)
        return f.range(start, stop, self.lanes)

    def _total(self, f: Function) -> Variable:
        return f.variable(literal(f, 0, self.job.model.dtype, self.lanes))

    def _vectors(
        self, f: Function, shard: Index | None, scale: Value, kinds: list[str]
    ) -> Iterator[tuple[Value, list[Pointer], Index | None]]:
        """Each vector of the gradient, where the state of its elements is, and if it is dense, its start."""
        memory = self.memory
        for i in self._stretch(f, shard):
            total = functools.reduce(operator.add, ((f.address(x) + i).load(self.lanes) for x in self.dense))
            yield total * scale, [f.address(memory.dense[kind]) + i for kind in kinds], i
        for table, merger in self.mergers.items():
            states, width = [f.address(memory.tables[kind, table]) for kind in kinds], merger.width
            for row, later, total in merger.merged(f, self._place(shard)):
                for state in states:
                    prefetch_row(state + later * width, width, write=True)
                for i, lanes in f.chunks(width, self.lanes):
                    yield (total + i).load(lanes) * scale, [state + (row * width + i) for state in states], None


def _add_squares(total: Variable, gradient: Value) -> None:
    total.set(total.get() + (gradient * gradient).resize(total.initial.lanes))
