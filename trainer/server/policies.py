"""The two ways to take steps. Between hosts, `peers` mirrors what goes through shared memory within one."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.values import INDEX, Index, Pointer, Value, literal, maximum, minimum
from trainer.job import PARAMETERS
from trainer.server import signals as s
from trainer.server.loop import SQUARES, STALENESS, Loop
from trainer.server.memory import Memory
from trainer.server.merge import zeros
from trainer.server.sharding import Seat
from trainer.server.shards import Shards
from trainer.worker.worker import Worker

if TYPE_CHECKING:
    from trainer.links.peers import Peers


class Sync(Loop):
    """Workers split each batch. Every shard waits for all their gradients, and every worker for all the shards."""

    def steps(self, f: Function, start: Value, stop: Value) -> None:
        seat, sharding = self.seat, self.sharding
        workers, shards = len(sharding.workers_on(seat.host)), len(sharding.shards_on(seat.host))
        senders, owners = len(sharding.senders(seat.host)), len(sharding.owners(seat.host))
        speaker = self.peers if sharding.seats[sharding.leader(seat.host)] == seat else None
        self.shards = Shards(self.memory, range(workers + senders))

        for step in f.range(start, stop):
            entry = f.address(self.log) + (step - start) * self.log.shape[1]
            wait = functools.partial(self._wait, f, step - self.job.first_step + 1)
            if self.worker:
                self.compute(f, step, entry)
                self.signals.signal(f, s.COMPUTED)
            if speaker and workers and owners:
                wait({s.COMPUTED: workers})
                self.call(f, speaker.send_gradients)
                self.lap(f, "exchange")
            if seat.shard is not None:
                wait({s.COMPUTED: workers, s.RECEIVED: senders})
                scale = self.shards.mean_scale(f)
                self.shards.merge(f, seat.shard)
                if self.job.clip_norm:
                    f.address(self.memory.norms[seat.shard])[0] = self.shards.squares(f, seat.shard, scale)
                    self.signals.signal(f, s.MEASURED)
                    self.lap(f, "exchange")
            if self.job.clip_norm and speaker and shards and owners:
                wait({s.MEASURED: shards})
                self.call(f, speaker.send_norms)
            if seat.shard is not None:
                if self.job.clip_norm:
                    wait({s.MEASURED: shards, s.HEARD: owners})
                    norms = [f.address(norm)[0] for norm in self.memory.norms]
                    scale = self.clipped(scale, sum(norms[1:], norms[0]))
                squares = self.shards.apply(f, seat.shard, scale, self.coefficients_at(f, step - start))
                entry[SQUARES] = norms[seat.shard] if self.job.clip_norm else squares
                self.require_finite(entry[SQUARES], step)
                self.signals.signal(f, s.UPDATED)
                self.lap(f, "exchange")
            if speaker and shards and senders:
                wait({s.UPDATED: shards})
                self.call(f, speaker.send_parameters)
                self.lap(f, "exchange")
            wait({s.UPDATED: shards, s.REFRESHED: owners if workers else 0})
            entry[STALENESS] = int(seat.worker == 0)

    def _wait(self, f: Function, turn: Value, each_step: dict[int, int]) -> None:
        for counter, count in each_step.items():
            if count:
                self.signals.wait(f, counter, turn * count)
        self.lap(f, "wait")


class Async(Loop):
    """A free worker claims the next whole batch, and applies its gradient to each shard under that shard's lock.

    With no worker, this is how a host serves the other hosts' workers.
    """

    def __init__(self, memory: Memory, seat: Seat, worker: Worker | None, peers: Peers | None):
        super().__init__(memory, seat, worker, peers)
        self.held = self.sharding.shards_on(seat.host)
        source = worker.source if worker else len(memory.gradients) - 1
        self.shards = Shards(memory, range(source, source + 1))
        self.versions = zeros((self.sharding.shards,), INDEX)  # of the shards, when their parameters were read
        self.scale = zeros((1,), self.job.model.dtype)
        self.ticket = zeros((3,), INDEX)  # the claimed step, and the stretch's start and stop

    def steps(self, f: Function, start: Value, stop: Value) -> None:
        if not self.worker:
            return
        ticket, peers, worker = f.address(self.ticket), self.peers, self.seat.worker
        ticket[1], ticket[2] = start, stop
        with f.repeat() as proceed:
            if peers and self.seat.host:  # the first host keeps the clock
                self.call(f, functools.partial(peers.claim, self))
            else:
                ticket[0] = self.claim(f, worker, stop)
            self.lap(f, "wait")
            step = ticket[0]
            proceed(step < stop)
            entry = f.address(self.log) + (step - start) * self.log.shape[1]
            self._pull(f)
            if peers:
                self.call(f, functools.partial(peers.pull_dense, self))
            self.lap(f, "exchange")
            self.compute(f, step, entry)
            scale = self.shards.mean_scale(f)
            if self.job.clip_norm:
                self.shards.merge(f, None)
                squares = self.shards.squares(f, None, scale)
                scale = self.clipped(scale, squares)
            f.address(self.scale)[0] = scale
            self.push(f, step - start)
            if peers:
                self.call(f, functools.partial(peers.push, self))
            if self.job.clip_norm:
                entry[SQUARES] = squares
            self.require_finite(entry[SQUARES], step)
            if not self.seat.host:
                self.finish(f, worker)
            self.lap(f, "exchange")

    def claim(self, f: Function, worker: Index, stop: Value) -> Value:
        """The next step, or `stop`. Waits while one more update could make a gradient on its way too old."""
        at, first = functools.partial(self.signals.at, f), self.job.first_step
        step = f.variable(-1)
        with f.repeat() as proceed:
            with self.signals.locked(f, s.CLOCK):
                claimed, finished = at(s.CLAIMED)[0], at(s.FINISHED)[0]
                oldest = f.variable(finished)
                for other in f.range(self.sharding.workers):
                    seen = at(s.seen_by(other, self.sharding))[0] - 1  # 0 while it has no batch
                    oldest.set((seen >= 0).select(minimum(seen, oldest.get()), oldest.get()))
                with f.when(first + claimed >= stop):
                    step.set(stop)
                with f.when((first + claimed < stop) & (claimed - oldest.get() <= self.job.max_staleness)):
                    step.set(first + claimed)
                    at(s.CLAIMED)[0], at(s.seen_by(worker, self.sharding))[0] = claimed + 1, finished + 1
            proceed(step.get() < 0)
            self.signals.wait(f, s.FINISHED, finished + 1)
        return step.get()

    def finish(self, f: Function, worker: Index) -> None:
        with self.signals.locked(f, s.CLOCK):
            self.signals.at(f, s.seen_by(worker, self.sharding))[0] = 0
            self.signals.signal(f, s.FINISHED)

    def _pull(self, f: Function) -> None:
        """Versions are read first, so an update that is half seen counts as unseen."""
        assert self.worker is not None
        for shard in f.range(self.held.start, self.held.stop):
            f.address(self.versions)[shard] = self.signals.at(f, s.version(shard)).acquire()
        held = self.sharding.stretch(self.held)
        f.address(self.worker.dense[held]).copy_from(
            f.address(self.memory.dense[PARAMETERS][held]), held.stop - held.start
        )

    def push(self, f: Function, row: Index) -> None:
        """Applies the gradient to this host's shards, and adds what happened to that `row` of the log."""
        entry, scale = f.address(self.log) + row * self.log.shape[1], f.address(self.scale)[0]
        for i in f.range(len(self.held)):
            shard = f.index(self.held.start + (i + (self.seat.worker or 0)) % len(self.held))  # each starts elsewhere
            self.shards.merge(f, shard)
            with self.signals.locked(f, s.shard_lock(shard)):
                staleness = self.signals.at(f, s.version(shard))[0] - f.address(self.versions)[shard]
                damping = self._damping(staleness.astype(scale.dtype))
                squares = self.shards.apply(f, shard, scale, self.coefficients_at(f, row), damping)
                self.signals.signal(f, s.version(shard))
            entry[SQUARES] = entry[SQUARES] + squares
            entry[STALENESS] = maximum(entry[STALENESS], (staleness + 1).astype(np.float64))

    def _damping(self, staleness: Value) -> Value:
        import os

        return literal(staleness.f, 1, staleness.dtype) / maximum(
            staleness.intrinsic("pow", float(os.environ.get("DAMP", 0))), 1
        )

    def serve_claim(self, f: Function, arguments: Pointer) -> None:
        arguments[0] = self.claim(f, arguments[0], arguments[1])
