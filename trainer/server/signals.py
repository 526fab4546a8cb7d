"""Counters in shared memory that only rise. Generated code signals on them, waits for them and locks with them."""

import contextlib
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
CLAIMED, FINISHED, CLOCK = 7, 8, 9  # async: batches taken and applied, and a lock on these two
PER_PROCESS = 11  # from here on, a lock and a version for each shard, and what each worker has seen
SPIN_NANOSECONDS, YIELD_NANOSECONDS, LONGEST_SLEEP_MICROSECONDS = 50_000, 2_000_000, 2_000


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
    """`crowded` says that the host has more processes than cores, so that spinning would hold up what it waits for."""

    def __init__(self, counters: np.ndarray, crowded: bool):
        self.counters, self.crowded = counters, crowded

    def at(self, f: Function, counter: Index) -> Pointer:
        return f.address(self.counters) + counter * self.counters.shape[1]

    def signal(self, f: Function, counter: Index) -> Value:
        return self.at(f, counter).atomic("add", 1)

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
        """Spins, then gives way to other processes, then sleeps for longer and longer."""
        start = nanoseconds(f)
        spin, give_way = (0, SPIN_NANOSECONDS) if self.crowded else (SPIN_NANOSECONDS, YIELD_NANOSECONDS)
        with f.repeat() as proceed:
            proceed((counter.acquire() < target) & (self.at(f, ABORT).acquire() == 0))
            waited = nanoseconds(f) - start
            with f.when((waited >= spin) & (waited < give_way)):
                f.call("sched_yield")
            with f.when(waited >= give_way):
                f.call("usleep", minimum(waited // 16_000, LONGEST_SLEEP_MICROSECONDS).astype(np.uint32))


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
