"""Async mode's shards. Each adds gradients up as they come, and takes a step once it has a batch's worth."""

from autodiff.native.ir import Function
from autodiff.native.values import Index, Value
from trainer.server.memory import DRIFT, POOL, WEIGHT, Memory
from trainer.server.shards import Shards

ROWS = 0  # in `Memory.pooled`, beside WEIGHT


class Pool(Shards):
    """The caller holds the shard's lock."""

    def __init__(self, memory: Memory, source: int):
        super().__init__(memory, range(source, source + 1))
        self.source, self.dense = source, [memory.dense[POOL]]

    def add(self, f: Function, shard: Index, factor: Value, rows: Value, is_first: Value) -> None:
        """Takes the source's gradient of so many `rows`, times `factor`."""
        pool, given = f.address(self.dense[0]), f.address(self.memory.gradients[self.source])
        pooled = f.address(self.memory.pooled) + shard * self.memory.pooled.shape[1]
        with f.when(is_first):
            pooled[ROWS] = pooled[WEIGHT] = 0
            for i in self._stretch(f, shard):
                pool[i] = (given + i).load(self.lanes) * factor
            for merger in self.mergers.values():
                merger.clear(f, self._place(shard))
        with f.when(~is_first):
            for i in self._stretch(f, shard):
                pool[i] = (pool + i).load(self.lanes) + (given + i).load(self.lanes) * factor
        for merger in self.mergers.values():
            f.outline(merger.add, self._place(shard), self.source, shard, factor)
        pooled[ROWS] = pooled[ROWS] + rows
        pooled[WEIGHT] = pooled[WEIGHT] + f.address(self.memory.totals[self.source])[WEIGHT]

    def step(self, f: Function, shard: Index, coefficients: list[Value]) -> Value:
        """Gradients came divided by their batch's row count. The mean weight of a row makes that a weighted mean."""
        pooled = f.address(self.memory.pooled) + shard * self.memory.pooled.shape[1]
        return self.apply(f, shard, (pooled[WEIGHT] > 0).select(pooled[ROWS] / pooled[WEIGHT], 0), coefficients)

    def _moved(self, i: Index, old: Value, new: Value) -> None:
        if self.job.lookahead:
            old.f.address(self.memory.dense[DRIFT])[i] = (new - old) * self.job.lookahead
