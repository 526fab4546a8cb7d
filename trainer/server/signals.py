"""Counters in shared memory that only rise. Generated code signals on them, waits for them and locks with them."""

import contextlib
import platform
import sys
import time
from collections.abc import Iterator

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.machine import host
from autodiff.native.values import INDEX, Index, Pointer, Value, literal, minimum
from trainer.server.sharding import Sharding

ABORT = 0  # once it is set, every wait on the host ends and the generated code returns
COMPUTED, MEASURED, UPDATED = 1, 2, 3  # sync: gradients, norms and shards' updates of this host's processes
RECEIVED, HEARD, REFRESHED = 4, 5, 6  # sync: the same, from other hosts
CLAIMED, FINISHED, CLOCK = 7, 8, 9  # async: shares taken and applied, and a lock on these two
PER_PROCESS = 11  # from here on, a lock and a version for each shard, and what each worker has seen
SLEEPERS = 1  # the word after a counter
SPIN_NANOSECONDS = 1_000_000  # well above what waking costs, or one sleep would lead to the next
NAP_NANOSECONDS = 20_000_000  # after which a sleeper looks at ABORT
FUTEX = {"x86_64": 202, "aarch64": 98}.get(platform.machine()) if sys.platform == "linux" else None  # the system call
FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET = 9, 10


def counter_count(sharding: Sharding) -> int:
    return PER_PROCESS + 3 * sharding.shards + sharding.workers


def shard_lock(shard: Index) -> Index:
    return PER_PROCESS + 3 * shard


def version(shard: Index) -> Index:
    return PER_PROCESS + 3 * shard + 2


def seen_by(worker: Index, sharding: Sharding) -> Index:
    return PER_PROCESS + 3 * sharding.shards + worker


def nanoseconds(f: Function) -> Value:
    now = f.stack(INDEX, 2)
    f.call("clock_gettime", literal(f, time.CLOCK_MONOTONIC, np.int32), now)
    return now[0] * 1_000_000_000 + now[1]


class Signals:
    """`cores` has the core that each of the host's processes last waited on, and this one is at `place` in it.

    With no place, a process never spins.
    """

    def __init__(self, counters: np.ndarray, cores: np.ndarray, place: int | None):
        self.counters, self.cores, self.place = counters, cores, place

    def at(self, f: Function, counter: Index) -> Pointer:
        return f.address(self.counters) + counter * self.counters.shape[1]

    def signal(self, f: Function, counter: Index) -> Value:
        """Adds one, and returns what was there."""
        place = self.at(f, counter)
        before = place.atomic("add", 1)
        if FUTEX:
            with f.when((place + SLEEPERS).acquire() != 0):
                _futex(place, FUTEX_WAKE_BITSET, 2**31 - 1, 0, before + 1)
        return before

    def abort_if(self, condition: Value) -> None:
        with condition.f.when(condition):
            self.at(condition.f, ABORT).release(1)
            condition.f.leave()

    def leave_if_aborted(self, f: Function) -> None:
        with f.when(self.at(f, ABORT).acquire() != 0):
            f.leave()

    def wait(self, f: Function, counter: Index, target: Index) -> None:
        with f.when(self.at(f, counter).acquire() < target):
            f.outline(self._wait, self.at(f, counter), f.index(target))
        self.leave_if_aborted(f)

    @contextlib.contextmanager
    def locked(self, f: Function, lock: Index) -> Iterator[None]:
        """A lock is two counters: the tickets given out, and those served."""
        self.wait(f, lock + 1, self.signal(f, lock))
        yield
        self.signal(f, lock + 1)

    def _wait(self, f: Function, counter: Pointer, target: Value) -> None:
        """Spins, then sleeps. Yielding instead would hand a whole time slice to any other busy program."""
        start = nanoseconds(f)
        spin = 0 if self.place is None else self._shares_core(f, self.place).select(0, SPIN_NANOSECONDS)
        with f.repeat() as proceed:
            seen = counter.acquire()
            proceed((seen < target) & (self.at(f, ABORT).acquire() == 0))
            now = nanoseconds(f)
            with f.when(now - start >= spin):
                _sleep(counter, seen, target, now, now - start)

    def _shares_core(self, f: Function, place: int) -> Value:
        """If it does, spinning would hold up what it waits for."""
        if sys.platform != "linux":
            return literal(f, False, bool)
        cores, sharing = f.address(self.cores), f.variable(0)
        core = f.call("sched_getcpu", returns=literal(f, 0, np.int32)) + 1
        with f.when(cores[place] != core):
            cores[place] = core
        for other in f.range(len(self.cores)):
            sharing.set(sharing.get() + (cores[other] == core).astype(INDEX))
        return sharing.get() > 1


def _sleep(counter: Pointer, seen: Value, target: Value, now: Value, waited: Value) -> None:
    f = counter.f
    if not FUTEX:
        f.call("usleep", (minimum(waited // 16, NAP_NANOSECONDS) // 1000).astype(np.uint32))
        return
    deadline, until = f.stack(INDEX, 2), now + NAP_NANOSECONDS
    deadline[0], deadline[1] = until // 1_000_000_000, until % 1_000_000_000
    (counter + SLEEPERS).atomic("add", 1)
    _futex(counter, FUTEX_WAIT_BITSET, seen & 0xFFFFFFFF, deadline.address(), target)
    (counter + SLEEPERS).atomic("sub", 1)


def _futex(counter: Pointer, operation: int, value: Index, deadline: Index, target: Value) -> None:
    """Each target has its bit, so that a signal wakes only those who wait for the number that it reaches."""
    counter.f.call("syscall", FUTEX, counter, operation, value, deadline, 0, 1 << (target & 31))


@contextlib.contextmanager
def denormals_flushed(f: Function) -> Iterator[None]:
    """x86 takes a hundred cycles over the tiny numbers that decaying moments end as."""
    if not host().is_x86:
        yield
        return
    modes = f.stack(np.int32, 2)
    f.call("llvm.x86.sse.stmxcsr", modes)
    modes[1] = modes[0] | 0x8040
    f.call("llvm.x86.sse.ldmxcsr", modes + 1)
    yield
    f.call("llvm.x86.sse.ldmxcsr", modes)
