"""Answers the other hosts, from threads of the host's leader, whatever its worker is doing."""

import contextlib
import socket
import threading
from typing import Any

import numpy as np

from trainer.data.rows import Rows
from trainer.errors import Aborted
from trainer.job import PARAMETERS
from trainer.links.frames import Connection
from trainer.links.peers import Address, Arrays, Op, frame_limit
from trainer.server import signals
from trainer.server.loop import Loop
from trainer.server.memory import DRIFT, WEIGHT, Memory
from trainer.server.policies import Async
from trainer.server.sharding import Seat
from trainer.worker import parts


class Service:
    """Each operation is the method of its name. One that returns arrays is a question; the others are only told."""

    def __init__(self, memory: Memory, ip: str, secret: bytes):
        self.memory, self.sharding, self.secret = memory, memory.job.sharding, secret
        self.data: Rows | None = None  # the host's training rows
        loop = (Async if memory.job.is_async else Loop)(memory, Seat(memory.host, None, None), None, None)
        entries: dict[str, Any] = {"signal": lambda f, arguments: loop.signals.signal(f, arguments[0])}
        if isinstance(loop, Async):
            self._loop = loop
            entries |= {"claim": loop.serve_claim, "finish": lambda f, arguments: loop.finish(f, arguments[0])}
            entries |= {"push": lambda f, _: loop.push(f, 0)}
        self._native = loop.compile(**entries)
        self._pushing = threading.Lock()
        self._connections: list[Connection] = []
        self._listener = socket.create_server((ip, 0), family=socket.AF_INET6 if ":" in ip else socket.AF_INET)
        self.address: Address = self._listener.getsockname()[:2]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for connection in list(self._connections):
            connection.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        """A failure closes the connection, which the other side reports."""
        with link, contextlib.suppress(OSError, Aborted):
            connection = Connection(link, frame_limit(self.memory.job))
            with contextlib.closing(connection):
                connection.authenticate(self.secret, accepted=True)
                self._connections.append(connection)
                while True:
                    op, arrays = connection.receive()
                    reply = getattr(self, Op(op).name.lower())(*arrays)
                    if reply is not None:
                        connection.send(op, reply)

    def _deposit(self, source: int, weight: np.ndarray, dense: np.ndarray, *sparse: np.ndarray) -> None:
        memory = self.memory
        memory.totals[source, WEIGHT] = weight[0]
        memory.gradients[source, self.sharding.stretch(self.sharding.shards_on(memory.host))] = dense
        for i, (ids, updates) in enumerate(zip(sparse[::2], sparse[1::2], strict=True)):
            memory.counts[source, i], memory.ids[i][source, : len(ids)] = len(ids), ids
            memory.updates[i][source].ravel()[: updates.size] = updates

    def gradients(self, host: np.ndarray, *gradient: np.ndarray) -> None:
        here = self.memory.host
        self._deposit(len(self.sharding.workers_on(here)) + self.sharding.senders(here).index(host[0]), *gradient)
        self._native["signal"](signals.RECEIVED)

    def norms(self, host: np.ndarray, squares: np.ndarray) -> None:
        self.memory.norms[self.sharding.shards_on(host[0]), 0] = squares
        self._native["signal"](signals.HEARD)

    def parameters(self, host: np.ndarray, values: np.ndarray) -> None:
        self.memory.dense[PARAMETERS][self.sharding.stretch(self.sharding.shards_on(host[0]))] = values
        self._native["signal"](signals.REFRESHED)

    def rows(self, tables: np.ndarray, *ids: np.ndarray) -> Arrays:
        return list(map(self.memory.held_rows, tables.tolist(), ids))

    def dense(self, ahead: np.ndarray) -> Arrays:
        shards = self.sharding.shards_on(self.memory.host)
        versions = self.memory.counters[[signals.version(shard) for shard in shards], 0]
        dense, held = self.memory.dense, self.sharding.stretch(shards)
        return [versions, dense[PARAMETERS][held] + dense[DRIFT][held] if ahead[0] else dense[PARAMETERS][held]]

    def samples(self, ids: np.ndarray) -> Arrays:
        assert self.data is not None
        return parts.leaves(parts.take(self.data, ids))

    def claim(self, request: np.ndarray) -> Arrays:
        share = self._native["claim"](*request.tolist())
        self._loop.check()
        return [np.array([share])]

    def finish(self, worker: np.ndarray) -> None:
        self._native["finish"](worker[0])

    def push(self, versions: np.ndarray, terms: np.ndarray, coefficients: np.ndarray, *gradient: np.ndarray) -> Arrays:
        loop = self._loop
        with self._pushing:
            loop.versions[:], loop.terms[:], loop.coefficients[0] = versions, terms, coefficients
            self._deposit(loop.pool.source, *gradient)
            self._native["push"](0)
            loop.check()
            return [loop.outcome.copy()]
