"""The two ways to take steps. Between hosts, `peers` mirrors what goes through shared memory within one."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.values import INDEX, Index, Pointer, Value, maximum, minimum
from trainer.job import PARAMETERS
from trainer.server import signals as s
from trainer.server.loop import SQUARES, Loop
from trainer.server.memory import DRIFT, Memory
from trainer.server.merge import zeros
from trainer.server.pool import Pool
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
                self.compute(f, step, seat.worker, entry)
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
            if self.worker:
                self.count_staleness(f, 0)

    def _wait(self, f: Function, turn: Value, each_step: dict[int, int]) -> None:
        for counter, count in each_step.items():
            if count:
                self.signals.wait(f, counter, turn * count)
        self.lap(f, "wait")


class Async(Loop):
    """Batches are split as in sync mode, but a free worker claims the next share, whoever's it is, and a shard steps
    on the first shares that make a batch. So a gradient is about one update old, at any number of workers.

    With no worker, this is how a host serves the other hosts' workers.
    """

    def __init__(self, memory: Memory, seat: Seat, worker: Worker | None, peers: Peers | None):
        super().__init__(memory, seat, worker, peers)
        self.held, self.shares = self.sharding.shards_on(seat.host), self.sharding.workers
        self.pool = Pool(memory, worker.source if worker else len(memory.gradients) - 1)
        self.versions = zeros((self.sharding.shards,), INDEX)  # how many shares the shards had, when they were read
        self.terms = zeros((2,), self.job.model.dtype)  # the gradient's factor, and its rows
        self.outcome = zeros((2,), np.float64)  # the squared norms of the steps that it completed, and its staleness
        self.ticket = zeros((3,), INDEX)  # the claimed share, and the stretch's start and stop

    def steps(self, f: Function, start: Value, stop: Value) -> None:
        if not self.worker:
            return
        ticket, outcome, peers, worker = f.address(self.ticket), f.address(self.outcome), self.peers, self.seat.worker
        ticket[1], ticket[2] = start, stop
        with f.repeat() as proceed:
            if peers and self.seat.host:  # the first host keeps the clock
                self.call(f, functools.partial(peers.claim, self))
            else:
                ticket[0] = self.claim(f, worker, stop)
            self.lap(f, "wait")
            step = ticket[0] // self.shares
            proceed(step < stop)
            entry = f.address(self.log) + (step - start) * self.log.shape[1]
            self._pull(f)
            if peers:
                self.call(f, functools.partial(peers.pull_dense, self))
            self.lap(f, "exchange")
            self.compute(f, step, ticket[0] % self.shares, entry)
            unclipped = self._weigh(f)
            self.push(f, step - start)
            if peers:
                self.call(f, functools.partial(peers.push, self))
            entry[SQUARES] = entry[SQUARES] + (outcome[0] if unclipped is None else unclipped / self.shares)
            self.require_finite(entry[SQUARES] + outcome[0], step)
            self.count_staleness(f, outcome[1].astype(INDEX))
            if not self.seat.host:
                self.finish(f, worker)
            self.lap(f, "exchange")

    def claim(self, f: Function, worker: Index, stop: Value) -> Value:
        """The next share, counted from step 0. Waits while one more could make a gradient on its way too old."""
        at, first = functools.partial(self.signals.at, f), self.job.first_step * self.shares
        share = f.variable(-1)
        with f.repeat() as proceed:
            with self.signals.locked(f, s.CLOCK):
                claimed, finished = at(s.CLAIMED)[0], at(s.FINISHED)[0]
                oldest = f.variable(finished)
                for other in f.range(self.sharding.workers):
                    seen = at(s.seen_by(other, self.sharding))[0] - 1  # 0 while it has no share
                    oldest.set((seen >= 0).select(minimum(seen, oldest.get()), oldest.get()))
                is_left = first + claimed < stop * self.shares
                with f.when(~is_left):
                    share.set(stop * self.shares)
                with f.when(is_left & (claimed // self.shares - oldest.get() // self.shares <= self.job.max_staleness)):
                    share.set(first + claimed)
                    at(s.CLAIMED)[0], at(s.seen_by(worker, self.sharding))[0] = claimed + 1, finished + 1
            proceed(share.get() < 0)
            self.signals.wait(f, s.FINISHED, finished + 1)
        return share.get()

    def finish(self, f: Function, worker: Index) -> None:
        with self.signals.locked(f, s.CLOCK):
            self.signals.at(f, s.seen_by(worker, self.sharding))[0] = 0
            self.signals.signal(f, s.FINISHED)

    def _pull(self, f: Function) -> None:
        """Takes the parameters as they are expected to be once the gradient arrives (Hakimi and others, 2019).

        Versions are read first, so an update that is half seen counts as unseen.
        """
        assert self.worker is not None
        for shard in f.range(self.held.start, self.held.stop):
            f.address(self.versions)[shard] = self.signals.at(f, s.version(shard)).acquire()
        held, lanes = self.sharding.stretch(self.held), self.pool.lanes
        for i in f.range(held.start, held.stop, lanes):
            kinds = (PARAMETERS, DRIFT) if self.job.lookahead else (PARAMETERS,)
            now, *drift = ((f.address(self.memory.dense[kind]) + i).load(lanes) for kind in kinds)
            f.address(self.worker.dense)[i] = sum(drift, now)

    def _weigh(self, f: Function) -> Value | None:
        """Sets `terms`. If it clips the share's mean gradient, it returns the squared norm from before."""
        assert self.worker is not None
        terms, batch, squares = f.address(self.terms), self.worker.batch, None
        factor = 1 / f.address(batch.whole)[0].astype(terms.dtype)
        if self.job.clip_norm:
            self.own = Shards(self.memory, self.pool.sources)  # kept, since the code points into its arrays
            self.own.merge(f, None)
            squares = self.own.squares(f, None, self.own.mean_scale(f))
            factor = self.clipped(factor, squares)
        terms[0], terms[1] = factor, f.address(batch.count)[0]
        return squares

    def push(self, f: Function, row: Index) -> None:
        """Gives the gradient to this host's shards, with that `row` of the coefficients, and sets `outcome`."""
        terms, outcome = f.address(self.terms), f.address(self.outcome)
        outcome[0] = outcome[1] = 0
        for i in f.range(len(self.held)):
            shard = f.index(self.held.start + (i + (self.seat.worker or 0)) % len(self.held))  # each starts elsewhere
            with self.signals.locked(f, s.shard_lock(shard)):
                version = self.signals.at(f, s.version(shard))[0]
                self.pool.add(f, shard, terms[0], terms[1], version % self.shares == 0)
                with f.when((version + 1) % self.shares == 0):
                    outcome[0] = outcome[0] + self.pool.step(f, shard, self.coefficients_at(f, row))
                self.signals.signal(f, s.version(shard))
            staleness = version // self.shares - f.address(self.versions)[shard] // self.shares
            outcome[1] = maximum(outcome[1], staleness.astype(np.float64))

    def serve_claim(self, f: Function, arguments: Pointer) -> None:
        arguments[0] = self.claim(f, arguments[0], arguments[1])
