"""One process of a run: a worker, a server shard, or both. It is a Ray actor, unless it is the only one."""

import gc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainer.data.rows import Rows
from trainer.evaluation import Scorer, Tally
from trainer.job import Job
from trainer.links.peers import Address, Peers
from trainer.links.segment import Segment, Spec
from trainer.links.service import Service
from trainer.server.loop import Loop, Report
from trainer.server.memory import Memory, allocate
from trainer.server.policies import Async, Sync
from trainer.server.signals import ABORT
from trainer.worker import parts, scoring
from trainer.worker.worker import Worker


class Span(NamedTuple):
    """Some elements of a flattened parameter, or of one kind of its state."""

    kind: str
    parameter: int
    elements: range


class Member:
    """The controller makes one call at a time, but for `abort`. The first few are for a host's leader alone."""

    memory: Memory
    loop: Loop

    def __init__(self) -> None:
        self._links: list[Peers | Service] = []
        self._made: dict[str, Segment] = {}

    def host(self, job: Job, host: int, ip: str, secret: bytes) -> tuple[Segment, Address | None]:
        """Makes the host's memory, and opens it to the other hosts if there are any."""
        self._made["memory"] = segment = allocate(job, host)
        self.memory = Memory(job, host, segment)
        self.memory.speed_up()
        self.memory.initialise()
        self._service = Service(self.memory, ip, secret) if len(job.sharding.hosts) > 1 else None
        self._links += filter(None, [self._service])
        return segment, self._service.address if self._service else None

    def reserve(self, split: str, spec: Spec) -> Segment:
        self._made[split] = Segment(spec, on_disk=True)
        return self._made[split]

    def store(self, split: str, start: int, rows: Rows) -> None:
        parts.put(parts.from_leaves(self._made[split].open()), start, rows)

    def write(self, pieces: Mapping[Span, np.ndarray]) -> None:
        for span, values in pieces.items():
            self.memory.elements(*span)[...] = values

    def read(self, spans: Sequence[Span]) -> dict[Span, np.ndarray]:
        return {span: self.memory.elements(*span).copy() for span in spans}

    def copy(self, source: str, target: str) -> None:
        """One kind of state over another."""
        for old, new in zip(self.memory.state(target), self.memory.state(source), strict=True):
            old[...] = new

    def join(
        self, job: Job, place: int, segment: Segment, addresses: list[Address], secret: bytes, data: dict[str, Any]
    ) -> None:
        """Takes a seat, and compiles the loop for it. `data` has the host's rows of each split."""
        self.seat = seat = job.sharding.seats[place]
        if not self._made:
            self.memory, self._service = Memory(job, seat.host, segment), None
            self.memory.speed_up()
        self._data = {split: (rows.open(), len(rows)) for split, rows in data.items()}
        if seat.worker is not None and job.total_steps - job.first_step >= job.order.steps_per_epoch:
            parts.warm(self._data["train"][0])
        if self._service and data:
            self._service.data = self._data["train"][0]
        self._peers = Peers(self.memory, seat, addresses, secret) if len(addresses) > 1 else None
        self._links += filter(None, [self._peers])
        self._scorer = Scorer(job.model)
        worker = None if seat.worker is None else Worker(self.memory, seat, self._data["train"][0])
        self.loop = (Async if job.is_async else Sync)(self.memory, seat, worker, self._peers)
        self.loop.compiled  # noqa: B018

    def advance(self, start: int, stop: int) -> Report:
        return self.loop.advance(start, stop)

    def evaluate(self, split: str) -> Tally:
        """Of this worker's share of the host's rows."""
        if self.seat.worker is None:
            return Tally()
        (rows, count), workers = self._data[split], self.memory.job.sharding.workers_on(self.seat.host)
        i = workers.index(self.seat.worker)
        part = range(count * i // len(workers), count * (i + 1) // len(workers))
        return scoring.tally(self._scorer, self.memory, self._peers, rows, part)

    def abort(self) -> None:
        """Ends whatever this host's processes are waiting for."""
        if memory := getattr(self, "memory", None):
            memory.counters[ABORT, 0] = 1
        for link in self._links:
            link.close()

    def leave(self) -> None:
        """Gives up the seat and its memory."""
        self.abort()
        self.__dict__ = vars(Member())
        gc.collect()
