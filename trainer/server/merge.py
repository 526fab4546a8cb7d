"""Adds up the gradients of a table's repeated rows, so that the optimizer meets each touched row once."""

from collections.abc import Iterator

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.machine import aligned
from autodiff.native.rows import add_row, copy_row, prefetch_row
from autodiff.native.values import INDEX, Index, Pointer, Value, minimum
from trainer.server.memory import Memory

ROWS_TOGETHER = 16  # a host's shards take turns at a table in blocks of so many rows, which share no cache line
AHEAD = 12
GOLDEN = 0x9E3779B97F4A7C15


def zeros(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """On a cache line, as generated code likes its arrays."""
    return aligned(int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


class Merger:
    """One process's sums for one table. Its time and memory depend on the batch, not on the table."""

    def __init__(self, memory: Memory, table: int, sources: range):
        job = memory.job
        self.memory, self.sources, self.width = memory, sources, job.sharding.width(table)
        self.held = job.sharding.rows(table, memory.host)
        self.lookups = [i for i, lookup in enumerate(job.programs.lookups) if lookup.table == table]
        entries = sum(job.programs.lookups[i].capacity for i in self.lookups)
        most = min(entries * (1 if job.is_async else job.sharding.workers), job.sharding.shapes[table][0])
        self.bits = (2 * most).bit_length()
        self.hashed = zeros((1 << self.bits,), np.int32)  # 1 + a position in `ids`, or 0
        self.ids, self.homes, self.count = zeros((most,), INDEX), zeros((most,), np.int32), zeros((1,), INDEX)
        self.sums = zeros((most, self.width), job.model.dtype)
        self.chosen = zeros((1 + max(memory.ids[i].shape[1] for i in self.lookups),), np.int32)

    def merge(self, f: Function, shard: Index | None) -> None:
        """Takes the rows of one of the host's shards, or else all rows. Sources are added in order."""
        memory, hashed, known, homes = self.memory, *map(f.address, (self.hashed, self.ids, self.homes))
        count = f.variable(0)
        for source in f.range(self.sources.start, self.sources.stop):
            for i in self.lookups:
                ids = f.address(memory.ids[i]) + source * memory.ids[i].shape[1]
                updates = f.address(memory.updates[i]) + source * memory.updates[i][0].size
                given = f.address(memory.counts)[source * memory.counts.shape[1] + i]
                for entry, later in self._chosen(f, ids, given, shard):
                    prefetch_row(updates + later * self.width, self.width)
                    (hashed + self._home(ids[later])).prefetch()
                    home = f.variable(self._home(ids[entry]))
                    with f.repeat() as proceed:
                        found = hashed[home.get()].astype(INDEX) - 1
                        proceed(found >= 0)
                        proceed(known[found] != ids[entry])
                        home.set((home.get() + 1) & (len(self.hashed) - 1))
                    found = hashed[home.get()].astype(INDEX) - 1
                    update, new = updates + entry * self.width, count.get()
                    with f.when(found >= 0):
                        add_row(f.address(self.sums) + found * self.width, update, self.width)
                    with f.when(found < 0):
                        hashed[home.get()], known[new], homes[new] = new + 1, ids[entry], home.get()
                        copy_row(f.address(self.sums) + new * self.width, update, self.width)
                        count.set(new + 1)
        f.address(self.count)[0] = count.get()
        for i in f.range(count.get()):
            hashed[homes[i]] = 0

    def _home(self, row: Value) -> Value:
        return ((row.view(np.uint64) * GOLDEN) >> (64 - self.bits)).view(INDEX)

    def _chosen(self, f: Function, ids: Pointer, count: Value, shard: Index | None) -> Iterator[tuple[Value, Value]]:
        """The position of each id of the shard, and of one that comes soon. A branch here could not be predicted."""
        shards, chosen, kept = (
            self.memory.job.sharding.shards_on(self.memory.host),
            f.address(self.chosen),
            f.variable(0),
        )
        for entry in f.range(count):
            chosen[kept.get()] = entry
            row = (ids[entry] - self.held.start).view(np.uint64)
            turn = (row // ROWS_TOGETHER % max(len(shards), 1)).view(INDEX) + shards.start
            kept.set(kept.get() + (1 if shard is None else ((row < len(self.held)) & (turn == shard)).astype(INDEX)))
        for i in f.range(kept.get()):
            yield chosen[i].astype(INDEX), chosen[minimum(i + AHEAD, kept.get() - 1)].astype(INDEX)

    def merged(self, f: Function) -> Iterator[tuple[Value, Value, Pointer]]:
        """Each row's place among those that the host holds, that of one that comes soon, and its sum."""
        count, ids = f.address(self.count)[0], f.address(self.ids)
        for i in f.range(count):
            row, later = (ids[j] - self.held.start for j in (i, minimum(i + AHEAD, count - 1)))
            yield row, later, f.address(self.sums) + i * self.width
