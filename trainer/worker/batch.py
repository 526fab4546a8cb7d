"""The code that finds a worker's rows of a step and gathers them."""

import numpy as np

from autodiff.native.inline import inline
from autodiff.native.ir import Function
from autodiff.native.machine import host
from autodiff.native.rows import copy_row, indexed
from autodiff.native.values import INDEX, Index, Value, literal, maximum, minimum
from autodiff.nn import Bag
from autodiff.tensor import Array
from trainer.data.rows import Bags, Rows
from trainer.job import Job
from trainer.server.merge import zeros
from trainer.server.sharding import Seat
from trainer.worker.programs import empty_share

AHEAD = 4  # rows of a bag column


class Batch:
    def __init__(self, job: Job, seat: Seat):
        self.job, self.seat, self.capacity = job, seat, job.programs.rows
        self.share = empty_share(job.model, self.capacity, job.programs.entries, zeros)
        self.vector = min(host().lanes(np.dtype(np.int32)), 16)
        room = (self.capacity + self.vector,)  # whole vectors of them are computed
        self.lanes, self.turns, self.rounds = (zeros(room, np.int32) for _ in range(3))
        self.rows, self.keys = zeros(room, INDEX), zeros(room, np.uint32)
        self.count, self.whole = zeros((1,), INDEX), zeros((1,), INDEX)  # rows here, and in the whole batch
        self.entries = zeros((len(job.programs.entries),), INDEX)

    def choose(self, f: Function, step: Value, worker: Index) -> None:
        """The rows of the step's batch that are in a worker's lanes. In async mode that may be another worker."""
        order, workers = self.job.order, self.job.sharding.workers
        epoch, start = step // order.steps_per_epoch, step % order.steps_per_epoch * order.batch_size
        stop, first = minimum(start + order.batch_size, order.rows), order.before(start, worker, workers)
        f.address(self.count)[0] = count = order.before(stop, worker, workers) - first
        f.address(self.whole)[0] = stop - start

        own = maximum(order.lane_count(worker, workers), 1)
        lane, turn = f.variable(first % own * workers + worker), f.variable(first // own)
        for i in f.range(count):
            f.address(self.lanes)[i], f.address(self.turns)[i] = lane.get(), turn.get()
            wraps = lane.get() + workers >= order.lanes
            lane.set(wraps.select(worker, lane.get() + workers))
            turn.set(turn.get() + wraps.astype(INDEX))
        for i in f.range(0, count, self.vector):
            lanes, turns = ((f.address(array) + i).load(self.vector) for array in (self.lanes, self.turns))
            found = inline(self._locate, epoch.astype(np.int32), lanes, turns)
            for array, values in zip((self.rounds, self.rows, self.keys), found, strict=True):
                f.address(array)[i] = values

    def _locate(self, epoch: Array, lane: Array, turn: Array) -> tuple[Array, Array, Array]:
        order, sharding = self.job.order, self.job.sharding
        round_ = order.round_at(epoch, lane, turn)
        if self.job.parted:
            row = order.row_in_part(lane, round_, sharding.workers_on(self.seat.host), sharding.workers)
        else:
            row = order.row(lane, round_)
        return round_, row, order.dropout_key(epoch, lane, round_)

    def gather(self, f: Function, data: Rows) -> None:
        samples, count, rows = self.share.samples, f.address(self.count)[0], f.address(self.rows)
        first = (count > 0).select(rows[0], 0)
        for i in f.range(count, self.capacity):
            rows[i], f.address(self.keys)[i] = first, f.address(self.keys)[0]
        f.address(self.share.keys).copy_from(f.address(self.keys), self.capacity)

        columns = [
            (samples.numbers, data.numbers),
            (samples.categories, data.categories),
            (samples.target, data.target),
        ]
        for target, source in [*columns, (self.share.weights, data.weight)]:
            if source is not None and (width := target[0].size):
                for i, row in indexed(f.address(source), len(source), width, rows, self.capacity):
                    copy_row(f.address(target) + i * width, row, width)
        weights = f.address(self.share.weights)
        for i in f.range(self.capacity):
            weights[i] = (f.index(i) < count).select(
                weights[i] if data.weight is not None else literal(f, 1, weights.dtype), 0
            )

        for i, (bag, column) in enumerate(zip(samples.bags, data.bags.values(), strict=True)):
            f.address(self.entries)[i] = self._gather_bags(f, bag, column, maximum(count, 1))

    def _gather_bags(self, f: Function, bag: Bag, column: Bags, count: Value) -> Value:
        """Returns the number of entries."""
        rows, offsets, starts, stops = map(f.address, (self.rows, column.offsets, bag.start, bag.stop))
        end = f.variable(0)
        for i in f.range(count):
            (offsets + rows[minimum(i + 2 * AHEAD, count - 1)]).prefetch()
            start, length = offsets[rows[i]], offsets[rows[i] + 1] - offsets[rows[i]]
            for target, source in ((bag.indices, column.indices), (bag.weights, column.values)):
                (f.address(source) + offsets[rows[minimum(i + AHEAD, count - 1)]]).prefetch()
                (f.address(target) + end.get()).copy_from(f.address(source) + start, length)
            starts[i], stops[i] = end.get(), end.get() + length
            end.set(end.get() + length)
        for i in f.range(count, self.capacity):
            starts[i], stops[i] = starts[0], stops[0]
        return end.get()
