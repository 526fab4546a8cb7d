"""A group of members, seated for one Job. Any fault ends a team, and the controller forms another."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trainer import optim
from trainer.evaluation import metrics
from trainer.events import Process
from trainer.group import Group
from trainer.job import PARAMETERS, Job
from trainer.member import Span
from trainer.plan import Plan
from trainer.server.loop import Report
from trainer.server.sharding import Sharding, seat
from trainer.worker import parts

PIECE_BYTES = 8 << 20  # of state or rows in one call, which bounds what the controller and Ray's store hold
SPLITS = ("train", "validation", "test")
Pieces = Mapping[Span, np.ndarray]


class Team:
    def __init__(self, group: Group, plan: Plan, first_step: int):
        self.group, self.plan, self.places = group, plan, group.gather()
        seats, config = seat([(x.node, x.works, x.serves) for x in self.places]), plan.config
        programs = plan.programs(sum(place.works for place in self.places))
        self.sharding = sharding = Sharding(seats, tuple(plan.model.shapes.values()), programs.tables)
        self.job = job = Job(
            model=plan.model,
            programs=programs,
            optimizer=optim.build(config.optimizer),
            order=plan.order,
            sharding=sharding,
            first_step=first_step,
            total_steps=plan.total_steps,
            max_staleness=config.training.max_staleness if config.training.mode == "async" else None,
            clip_norm=config.optimizer.clip_norm,
            keeps_best=plan.dataset.validation is not None,
            parted=not all(place.is_here for place in self.places),
        )
        secret = secrets.token_bytes(32)  # new for each team, so nothing that an earlier one sent can be taken in
        hosts = {host: ("host", job, host, self.places[sharding.leader(host)].ip, secret) for host in sharding.hosts}
        segments, addresses = zip(*self._leaders(hosts).values(), strict=True)
        splits = {name: rows for name in SPLITS if (rows := getattr(plan.dataset, name)) is not None}
        data = [{name: self._deliver(host, name, rows) for name, rows in splits.items()} for host in sharding.hosts]
        group.call(
            {i: ("join", job, i, segments[x.host], addresses, secret, data[x.host]) for i, x in enumerate(seats)}
        )

    @property
    def processes(self) -> list[Process]:
        found = [Process("controller", 0, next((x.ip for x in self.places if x.is_here), "127.0.0.1"), os.getpid())]
        for place, (_, worker, shard) in zip(self.places, self.sharding.seats, strict=True):
            role: Any = "server" if worker is None else "worker"
            found.append(Process(role, (shard if worker is None else worker) or 0, place.ip, place.pid))
        return found

    def _leaders(self, calls: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        answers = self.group.call({self.sharding.leader(host): call for host, call in calls.items()})
        return {host: answers[self.sharding.leader(host)] for host in calls}

    def _everyone(self, *call: Any) -> list[Any]:
        answers = self.group.call(dict.fromkeys(range(len(self.places)), call))
        return [answers[i] for i in range(len(self.places))]

    def _deliver(self, host: int, split: str, stored: Any) -> Any:
        """What a host opens to get its rows of a split. Nodes share no disk, so each is sent its workers' share."""
        if not self.job.parted:
            return stored
        rows, ranks, workers = stored.open(), self.sharding.workers_on(host), self.sharding.workers
        if split == "train":
            ids = self.plan.order.part(ranks, workers)
        else:
            ids = np.arange(len(rows) * ranks.start // workers, len(rows) * ranks.stop // workers)
        entries = [int((column.offsets[ids + 1] - column.offsets[ids]).sum()) for column in rows.bags.values()]
        room = parts.room_for(rows, len(ids) + 1, entries)
        segment = self._leaders({host: ("reserve", split, room)})[host]
        step = max(len(ids) * PIECE_BYTES // segment.size, 1)
        for start in range(0, len(ids), step):
            self._leaders({host: ("store", split, start, parts.take(rows, ids[start : start + step]))})
        return parts.Part(segment, len(ids))

    def advance(self, start: int, stop: int) -> list[Report]:
        return self._everyone("advance", start, stop)

    def evaluate(self, split: str) -> dict[str, float]:
        tallies = self._everyone("evaluate", split)
        return metrics(tallies, self.plan.model.task, self.plan.dataset.encoder.target_scale)

    def copy(self, source: str, target: str) -> None:
        """One kind of state over another, on every shard."""
        self._leaders(dict.fromkeys(self.sharding.hosts, ("copy", source, target)))

    def _bundles(self, host: int, kinds: Sequence[str]) -> Iterator[list[Span]]:
        """The host's state, a call's worth at a time."""
        most, size = PIECE_BYTES // self.plan.model.dtype.itemsize, 0
        bundle: list[Span] = []
        for kind in kinds:
            for parameter in range(len(self.sharding.shapes)):
                held = self.sharding.elements(parameter, host)
                for start in range(0, len(held), most):
                    span = Span(kind, parameter, held[start : start + most])
                    if size + len(span.elements) > most:
                        yield bundle
                        bundle, size = [], 0
                    bundle.append(span)
                    size += len(span.elements)
        if bundle:
            yield bundle

    def read(self, kinds: Sequence[str]) -> Iterator[Pieces]:
        for host in self.sharding.hosts:
            for bundle in self._bundles(host, kinds):
                yield self._leaders({host: ("read", bundle)})[host]

    def write(self, pieces: Pieces) -> None:
        """Each element goes to the host that holds it now. Dense parameters go to all."""
        calls = {}
        for host in self.sharding.hosts:
            own = {}
            for span, values in pieces.items():
                shared = span.kind == PARAMETERS and span.parameter not in self.sharding.tables
                held = span.elements if shared else self.sharding.elements(span.parameter, host)
                if both := range(max(held.start, span.elements.start), min(held.stop, span.elements.stop)):
                    own[span._replace(elements=both)] = values[both.start - span.elements.start :][: len(both)]
            calls[host] = ("write", own)
        self._leaders(calls)

    def set_parameters(self, parameters: Sequence[np.ndarray]) -> None:
        for host in self.sharding.hosts:
            for bundle in self._bundles(host, [PARAMETERS]):
                self.write({x: parameters[x.parameter].ravel()[x.elements.start : x.elements.stop] for x in bundle})

    def parameters(self) -> list[np.ndarray]:
        found = [np.empty(shape, self.plan.model.dtype) for shape in self.sharding.shapes]
        for pieces in self.read([PARAMETERS]):
            for span, values in pieces.items():
                found[span.parameter].reshape(-1)[span.elements.start : span.elements.stop] = values
        return found
