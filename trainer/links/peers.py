"""What a process sends to other hosts and asks of them. `service` is the other end."""

from __future__ import annotations

import contextlib
import enum
import socket
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from trainer.errors import Lost
from trainer.job import PARAMETERS, Job
from trainer.links.frames import HANDSHAKE_SECONDS, Connection
from trainer.server.memory import WEIGHT, Memory
from trainer.server.sharding import Seat
from trainer.worker import parts
from trainer.worker.worker import Worker

if TYPE_CHECKING:
    from trainer.server.policies import Async

Address = tuple[str, int]
Arrays = list[np.ndarray]
Op = enum.IntEnum("Op", "GRADIENTS NORMS PARAMETERS ROWS DENSE SAMPLES CLAIM FINISH PUSH")
SPARE_BYTES = 16 << 20  # in a frame, beyond what a step needs. Evaluation pulls rows in pieces of half that


def frame_limit(job: Job) -> int:
    sharding, programs, sample = job.sharding, job.programs, job.model.sample
    tables = sum(x.capacity * (1 + sharding.width(x.table)) for x in programs.lookups) * sharding.workers
    samples = programs.rows * (sample.numbers.size + sample.categories.size + len(sample.bags) + 2)
    return 8 * (sharding.dense_size + tables + samples + 2 * sum(programs.entries)) + SPARE_BYTES


class Peers:
    def __init__(self, memory: Memory, seat: Seat, addresses: Sequence[Address], secret: bytes):
        self.memory, self.seat, self.addresses, self.secret = memory, seat, addresses, secret
        self.job, self.sharding = memory.job, memory.job.sharding
        self.owners, self.senders = self.sharding.owners(seat.host), self.sharding.senders(seat.host)
        self.connections: dict[int, Connection] = {}
        self._me = np.array([seat.host])

    def close(self) -> None:
        for connection in list(self.connections.values()):
            connection.close()

    @contextlib.contextmanager
    def _to(self, host: int) -> Iterator[Connection]:
        try:
            if host not in self.connections:
                link = socket.create_connection(self.addresses[host], HANDSHAKE_SECONDS)
                self.connections[host] = Connection(link, frame_limit(self.job))
                self.connections[host].authenticate(self.secret, accepted=False)
            yield self.connections[host]
        except OSError as error:
            here, there = self.addresses[self.seat.host][0], self.addresses[host][0]
            raise Lost(f"{here} lost its connection to {there} ({error.strerror or error})") from None

    def _tell(self, op: Op, frames: Mapping[int, Arrays]) -> None:
        for host, arrays in frames.items():
            with self._to(host) as connection:
                connection.send(op, arrays)

    def _ask(self, op: Op, frames: Mapping[int, Arrays]) -> Iterator[tuple[int, Arrays]]:
        self._tell(op, frames)
        for host in frames:
            with self._to(host) as connection:
                reply = connection.receive()[1]
            yield host, reply

    def _held_by(self, host: int, table: int, ids: np.ndarray) -> np.ndarray:
        rows = self.sharding.rows(table, host)
        return np.flatnonzero((ids >= rows.start) & (ids < rows.stop))

    def _gradient_for(self, host: int, sources: range) -> Arrays:
        """The sum of the sources, so a host sends no more for having more workers."""
        memory, own = self.memory, slice(sources.start, sources.stop)
        dense = memory.gradients[own, self.sharding.stretch(self.sharding.shards_on(host))]
        frame = [memory.totals[own, WEIGHT].sum(keepdims=True), dense[0] if len(dense) == 1 else dense.sum(0)]
        for i, lookup in enumerate(self.job.programs.lookups):
            chosen = {s: self._held_by(host, lookup.table, memory.ids[i][s, : memory.counts[s, i]]) for s in sources}
            for arrays in (memory.ids[i], memory.updates[i]):
                frame.append(np.concatenate([arrays[source].take(places, 0) for source, places in chosen.items()]))
        return frame

    def rows(self, wanted: Sequence[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For tables with ids: the position of a pair, the places of the ids that another host holds, and the rows."""
        places = {host: [self._held_by(host, table, ids) for table, ids in wanted] for host in self.owners}
        tables = np.array([table for table, _ in wanted])
        frames = {h: [tables, *(ids[p] for (_, ids), p in zip(wanted, places[h], strict=True))] for h in self.owners}
        for host, reply in self._ask(Op.ROWS, frames):
            for i, rows in enumerate(reply):
                yield i, places[host][i], rows.reshape(-1, self.sharding.width(wanted[i][0]))

    def pull_rows(self, worker: Worker) -> None:
        lookups = self.job.programs.lookups
        wanted = [(x.table, ids[:count]) for x, ids, count in zip(lookups, worker.ids, worker.wanted, strict=True)]
        for i, places, rows in self.rows(wanted):
            row = np.dtype((np.void, rows.shape[1] * rows.itemsize))  # NumPy moves these several times faster
            worker.pulled[i].view(row)[:, 0][places] = rows.view(row)[:, 0]

    def read_dense(self, dense: np.ndarray, versions: np.ndarray, ahead: bool = False) -> None:
        for host, (seen, values) in self._ask(Op.DENSE, {host: [np.array([int(ahead)])] for host in self.owners}):
            shards = self.sharding.shards_on(host)
            versions[shards.start : shards.stop], dense[self.sharding.stretch(shards)] = seen, values

    # Sync mode: a host's leader speaks for it.

    def send_gradients(self) -> None:
        sources = range(len(self.sharding.workers_on(self.seat.host)))
        self._tell(Op.GRADIENTS, {host: [self._me, *self._gradient_for(host, sources)] for host in self.owners})

    def send_norms(self) -> None:
        shards = self.sharding.shards_on(self.seat.host)
        self._tell(Op.NORMS, {host: [self._me, self.memory.norms[shards, 0]] for host in self.owners})

    def send_parameters(self) -> None:
        held = self.memory.dense[PARAMETERS][self.sharding.stretch(self.sharding.shards_on(self.seat.host))]
        self._tell(Op.PARAMETERS, {host: [self._me, held] for host in self.senders})

    # Async mode: each worker speaks for itself.

    def claim(self, loop: Async) -> None:
        for _, (share,) in self._ask(Op.CLAIM, {0: [np.array([self.seat.worker, loop.ticket[2]])]}):
            loop.ticket[0] = share[0]

    def borrow_samples(self, worker: Worker) -> None:
        batch, sharding = worker.batch, self.sharding
        lanes, rounds = batch.lanes[: batch.count[0]], batch.rounds[: batch.count[0]]
        if not len(lanes):  # it still needs a real row to pad with
            return parts.put(worker.data, 0, parts.take(worker.held, np.zeros(1, int)))
        host = next(seat.host for seat in sharding.seats if seat.worker == lanes[0] % sharding.workers)
        ids = self.job.order.row_in_part(lanes, rounds, sharding.workers_on(host), sharding.workers)
        if host == self.seat.host:
            rows = parts.take(worker.held, ids)
        else:
            numbers, categories, *rest = dict(self._ask(Op.SAMPLES, {host: [ids]}))[host]
            like = worker.data.numbers, worker.data.categories
            blocks = (x.reshape(len(ids), y.shape[1]) for x, y in zip((numbers, categories), like, strict=True))
            rows = parts.from_leaves([*blocks, *rest])
        parts.put(worker.data, 0, rows)
        batch.rows[: len(ids)] = np.arange(len(ids))

    def pull_dense(self, loop: Async) -> None:
        assert loop.worker is not None
        self.read_dense(loop.worker.dense, loop.versions, ahead=True)

    def push(self, loop: Async) -> None:
        head = [loop.versions, loop.terms, loop.coefficients[loop.ticket[0] // loop.shares - loop.ticket[1]]]
        frames = {host: [*head, *self._gradient_for(host, loop.pool.sources)] for host in self.owners}
        for _, ((squares, staleness),) in self._ask(Op.PUSH, frames):
            loop.outcome[:] = loop.outcome[0] + squares, max(loop.outcome[1], staleness)
        if self.seat.host:
            self._tell(Op.FINISH, {0: [np.array([self.seat.worker])]})
