"""The code that takes a worker from a step's number to its gradient, in the host's shared memory."""

from contextlib import AbstractContextManager

import numpy as np

from autodiff import tree
from autodiff.native.ir import Function
from autodiff.native.program import invoke
from autodiff.native.rows import LINES_AHEAD, copy_row, prefetch_row
from autodiff.native.values import Value, minimum
from trainer.data.rows import Rows
from trainer.job import PARAMETERS
from trainer.server.memory import LOSS, WEIGHT, Memory
from trainer.server.merge import zeros
from trainer.server.sharding import Seat
from trainer.worker import parts
from trainer.worker.batch import Batch


class Worker:
    def __init__(self, memory: Memory, seat: Seat, data: Rows):
        job, programs, sharding = memory.job, memory.job.programs, memory.job.sharding
        self.memory, self.batch, self.held = memory, Batch(job, seat), data
        self.source = sharding.workers_on(seat.host).index(seat.worker or 0)

        # An async share may have the rows of another host, and parameters change while it is computed.
        self.borrows = job.is_async and bool(sharding.senders(seat.host))
        room = parts.room_for(data, programs.rows, programs.entries)
        self.data = parts.from_leaves([zeros(*kind) for kind in room]) if self.borrows else data
        self.dense = zeros((sharding.dense_size,), job.model.dtype) if job.is_async else memory.dense[PARAMETERS]

        self.ids, updates = (
            [array[self.source, : lookup.capacity] for array, lookup in zip(arrays, programs.lookups, strict=True)]
            for arrays in (memory.ids, memory.updates)
        )
        self.pulled = [zeros(x.shape, x.dtype) for x in updates]
        self.wanted = zeros((len(updates),), np.int64)  # how many ids of each lookup to pull
        share = tree.flatten(self.batch.share)[0]
        self.totals = memory.totals[self.source]
        outputs = [
            self.totals[LOSS, ...],
            self.totals[WEIGHT, ...],
            *memory.shaped(memory.gradients[self.source]).values(),
        ]
        inputs = [*memory.shaped(self.dense).values(), *self.pulled, *share]
        shapes = [shape for shape, _ in programs.gradient.outputs[len(outputs) :]]  # with an axis for the passes
        self._gradient = programs.gradient.bind(inputs, [*outputs, *map(np.reshape, updates, shapes)])
        self._indices = programs.indices.bind(share, self.ids) if programs.indices else None

    def helped(self) -> AbstractContextManager[None]:
        """Within it, the worker's other cores take part in the gradient."""
        return self._gradient.program.helped(self._gradient.workspace)

    def check(self) -> None:
        """Raises what made a program fail."""
        for binding in filter(None, (self._indices, self._gradient)):
            binding.workspace.check()

    def index(self, f: Function) -> Value:
        """Finds the table rows that the batch reads, and returns whether that failed."""
        assert self._indices is not None
        count = f.address(self.batch.count)[0]
        for i, lookup in enumerate(self.memory.job.programs.lookups):
            if lookup.bag is None:
                wanted, real = f.index(lookup.capacity), count * (lookup.capacity // self.batch.capacity)
            else:
                wanted = f.address(self.batch.entries)[lookup.bag]
                real = (count > 0).select(wanted, 0)
            f.address(self.wanted)[i], f.address(self.memory.counts[self.source])[i] = wanted, real
        return invoke(f.address(self._indices.table))

    def pull(self, f: Function) -> None:
        """Copies those of the rows that this host holds."""
        sharding = self.memory.job.sharding
        for i, lookup in enumerate(self.memory.job.programs.lookups):
            held, width = sharding.rows(lookup.table, self.memory.host), sharding.width(lookup.table)
            table = f.address(self.memory.tables[PARAMETERS, lookup.table])
            ids, count = f.address(self.ids[i]), f.address(self.wanted)[i]
            for j in f.range(count):
                prefetch_row(table + (ids[minimum(j + LINES_AHEAD, count - 1)] - held.start) * width, width)
                with f.when((ids[j] - held.start).view(np.uint64) < len(held)):
                    copy_row(f.address(self.pulled[i]) + j * width, table + (ids[j] - held.start) * width, width)

    def compute(self, f: Function) -> Value:
        """Returns whether that failed."""
        return invoke(f.address(self._gradient.table))
