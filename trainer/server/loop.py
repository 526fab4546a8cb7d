"""What a process runs between two calls from the controller: many steps, in generated code that needs no Python.

A policy says in which order the parts of a step come, and what each waits for.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autodiff.native.ir import Function, Module
from autodiff.native.machine import Library
from autodiff.native.values import INDEX, Index, Pointer, Value, minimum
from trainer.cores import usable_cores
from trainer.errors import Aborted, Diverged
from trainer.events import PHASES
from trainer.server import signals
from trainer.server.memory import LOSS, WEIGHT, Memory
from trainer.server.merge import zeros
from trainer.server.sharding import Seat
from trainer.worker.worker import Worker

if TYPE_CHECKING:
    from trainer.links.peers import Peers

MAX_STRETCH = 1 << 16  # steps
SQUARES = 2  # a column of the log, after LOSS and WEIGHT
Entry = Callable[[Function, Pointer], None]


class Report(NamedTuple):
    """One process's part in a stretch of steps. The controller adds up those of all."""

    losses: np.ndarray  # for each epoch that the stretch reaches into: the sums of weighted losses and of weights
    squares: float  # of the gradient, as a mean over the steps
    staleness: np.ndarray  # how many of its gradients were 0, 1, 2, ... updates old
    seconds: dict[str, float]


class Loop:
    def __init__(self, memory: Memory, seat: Seat, worker: Worker | None, peers: Peers | None):
        self.memory, self.job, self.seat, self.worker, self.peers = memory, memory.job, seat, worker, peers
        self.sharding = self.job.sharding
        # Between hosts, what is waited for comes through threads, which need the core.
        may_spin = len(self.sharding.hosts) == 1 and len(self.sharding.seats) <= usable_cores()
        place = self.sharding.seats.index(seat) if may_spin else None
        self.signals = signals.Signals(memory.counters, memory.cores, place)
        self.log = zeros((MAX_STRETCH, 3), np.float64)  # a row for each step of the stretch
        width = self.job.optimizer.coefficients(np.arange(1), 1).shape[1]
        self.coefficients = zeros((MAX_STRETCH, width), self.job.model.dtype)
        self._times = zeros((len(PHASES) + 1,), INDEX)  # in each phase, and when the last one ended
        self._staleness = zeros((min(self.job.max_staleness or 0, MAX_STRETCH) + 1,), INDEX)
        self._diverged = zeros((1,), INDEX)
        self._callbacks: list[object] = []
        self._errors: list[BaseException] = []

    def steps(self, f: Function, start: Value, stop: Value) -> None:
        """The policy."""
        raise NotImplementedError

    def compile(self, **entries: Entry) -> dict[str, Callable[..., int]]:
        """Each entry as a Python function of integers. It returns the first, which the entry may have changed."""
        module = Module()
        for name, entry in entries.items():
            module.define(name, functools.partial(_enter, entry))
        library = Library(module)

        def call(function: Callable[..., None], _library: Library, *numbers: int) -> int:
            arguments = (ctypes.c_int64 * len(numbers))(*numbers)
            function(arguments)
            return arguments[0]

        native = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        return {name: functools.partial(call, native(library.address(name)), library) for name in entries}

    @functools.cached_property
    def compiled(self) -> Callable[..., int]:
        def run(f: Function, arguments: Pointer) -> None:
            f.address(self._times)[len(PHASES)] = signals.nanoseconds(f)
            self.steps(f, arguments[0], arguments[1])

        return self.compile(run=run)["run"]

    def advance(self, start: int, stop: int) -> Report:
        steps, log = np.arange(start, stop), self.log[: stop - start]
        self.coefficients[: len(steps)] = self.job.optimizer.coefficients(steps, self.job.total_steps)
        log[...] = self._times[...] = self._staleness[...] = 0
        with self.worker.helped() if self.worker else contextlib.nullcontext():
            self.compiled(start, stop)
        self.check()
        per_epoch = self.job.order.steps_per_epoch
        epochs = np.maximum(np.arange(start - start % per_epoch, stop, per_epoch) - start, 0)
        staleness = np.trim_zeros(self._staleness, "b").copy()
        seconds = dict(zip(PHASES, (self._times / 1e9).tolist(), strict=False))
        return Report(np.add.reduceat(log[:, :SQUARES], epochs), float(log[:, SQUARES].mean()), staleness, seconds)

    def check(self) -> None:
        """Raises the reason, if the generated code returned early."""
        if self._errors:
            raise self._errors.pop()
        if self.worker:
            self.worker.check()
        if self._diverged[0]:
            raise Diverged(int(self._diverged[0]))
        if self.memory.counters[signals.ABORT, 0]:
            raise Aborted

    def compute(self, f: Function, step: Value, share: Index, entry: Pointer) -> None:
        """A worker's share of a step, in either mode. `entry` is the step's row of the log."""
        worker, peers = self.worker, self.peers
        assert worker is not None
        f.outline(worker.batch.choose, step, share)
        if peers and worker.borrows:
            self.call(f, functools.partial(peers.borrow_samples, worker))
        f.outline(lambda f: worker.batch.gather(f, worker.data))
        self.lap(f, "data")
        if self.sharding.tables:
            self.signals.abort_if(worker.index(f))
            f.outline(worker.pull)
            if peers:
                self.call(f, functools.partial(peers.pull_rows, worker))
            self.lap(f, "exchange")
        self.signals.abort_if(worker.compute(f))
        for column in (LOSS, WEIGHT):
            entry[column] = entry[column] + f.address(worker.totals)[column].astype(np.float64)
        self.require_finite(entry[LOSS], step)
        self.lap(f, "compute")

    def count_staleness(self, f: Function, staleness: Index) -> None:
        counts = f.address(self._staleness)
        counts[staleness] = counts[staleness] + 1

    def require_finite(self, number: Value, step: Value) -> None:
        broken = ~(number.intrinsic("fabs") < math.inf)
        with number.f.when(broken):
            number.f.address(self._diverged)[0] = step + 1
        self.signals.abort_if(broken)

    def clipped(self, scale: Value, squares: Value) -> Value:
        return scale * minimum(self.job.clip_norm / squares.intrinsic("sqrt"), 1).astype(scale.dtype)

    def coefficients_at(self, f: Function, row: Index) -> list[Value]:
        width = self.coefficients.shape[1]
        return [f.address(self.coefficients)[row * width + i] for i in range(width)]

    def lap(self, f: Function, phase: str) -> None:
        """Counts the time since the last lap towards `phase`."""
        times, now, i = f.address(self._times), signals.nanoseconds(f), PHASES.index(phase)
        times[i], times[len(PHASES)] = times[i] + (now - times[len(PHASES)]), now

    def call(self, f: Function, function: Callable[[], None]) -> None:
        """Emits a call of Python, for what goes over a socket."""
        errors, counters = self._errors, self.memory.counters

        def guarded() -> None:
            try:
                function()
            except BaseException as error:
                errors.append(error)
                counters[signals.ABORT, 0] = 1

        self._callbacks.append(callback := ctypes.CFUNCTYPE(None)(guarded))
        f.call(Pointer(f, f"inttoptr (i64 {ctypes.cast(callback, ctypes.c_void_p).value} to ptr)", INDEX))
        self.signals.leave_if_aborted(f)


def _enter(entry: Entry, f: Function, arguments: Pointer) -> None:
    with signals.denormals_flushed(f):
        f.outline(entry, arguments.to(INDEX))
