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
    """Works on the sums for one table, at one `place` of them. Time and memory depend on the batch, not the table."""

    def __init__(self, memory: Memory, table: int):
        job = memory.job
        self.memory, self.table, self.width = memory, table, job.sharding.width(table)
        self.held = job.sharding.rows(table, memory.host)
        self.lookups = [i for i, lookup in enumerate(job.programs.lookups) if lookup.table == table]
        self.bits = memory.sums[table, "hashed"].shape[1].bit_length() - 1
        self.chosen = zeros((1 + max(memory.ids[i].shape[1] for i in self.lookups),), np.int32)

    def _at(self, f: Function, place: Index, *names: str) -> list[Pointer]:
        """`hashed` holds 1 + a position in `ids` and `rows`, or 0. `homes` leads back from there."""
        arrays = (self.memory.sums[self.table, name] for name in names)
        return [f.address(array) + place * array[:1].size for array in arrays]

    def clear(self, f: Function, place: Index) -> None:
        hashed, homes, count = self._at(f, place, "hashed", "homes", "count")
        for i in f.range(count[0]):
            hashed[homes[i]] = 0
        count[0] = 0

    def add(self, f: Function, place: Index, source: Index, shard: Index | None, factor: Value | None = None) -> None:
        """Takes a source's rows of one of the host's shards, or else all its rows."""
        hashed, homes, known, sums, total = self._at(f, place, "hashed", "homes", "ids", "rows", "count")
        memory, count = self.memory, f.variable(total[0])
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
                    home.set((home.get() + 1) & ((1 << self.bits) - 1))
                found = hashed[home.get()].astype(INDEX) - 1
                update, new = updates + entry * self.width, count.get()
                with f.when(found >= 0):
                    add_row(sums + found * self.width, update, self.width, factor)
                with f.when(found < 0):
                    hashed[home.get()], known[new], homes[new] = new + 1, ids[entry], home.get()
                    copy_row(sums + new * self.width, update, self.width, factor)
                    count.set(new + 1)
        total[0] = count.get()

    def _home(self, row: Value) -> Value:
        return ((row.view(np.uint64) * GOLDEN) >> (64 - self.bits)).view(INDEX)

    def _chosen(self, f: Function, ids: Pointer, count: Value, shard: Index | None) -> Iterator[tuple[Value, Value]]:
        """The position of each id of the shard, and of one that comes soon. A branch here could not be predicted."""
        shards = self.memory.job.sharding.shards_on(self.memory.host)
        chosen, kept = f.address(self.chosen), f.variable(0)
        for entry in f.range(count):
            chosen[kept.get()] = entry
            row = (ids[entry] - self.held.start).view(np.uint64)
            turn = (row // ROWS_TOGETHER % max(len(shards), 1)).view(INDEX) + shards.start
            kept.set(kept.get() + (1 if shard is None else ((row < len(self.held)) & (turn == shard)).astype(INDEX)))
        for i in f.range(kept.get()):
            yield chosen[i].astype(INDEX), chosen[minimum(i + AHEAD, kept.get() - 1)].astype(INDEX)

    def merged(self, f: Function, place: Index) -> Iterator[tuple[Value, Value, Pointer]]:
        """Each row's position among those that the host holds, that of one that comes soon, and its sum."""
        ids, sums, total = self._at(f, place, "ids", "rows", "count")
        count = total[0]
        for i in f.range(count):
            row, later = (ids[j] - self.held.start for j in (i, minimum(i + AHEAD, count - 1)))
            yield row, later, sums + i * self.width
