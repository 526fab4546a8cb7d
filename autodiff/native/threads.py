"""Threads that help a running program with the parts of its steps.

The caller offers parts and works through them itself, so a helper that is late or absent delays nothing.
"""

import functools
import os
import queue
import threading
from collections.abc import Callable

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.values import BYTE, INDEX, Pointer, Value, literal

RUNNING, TASK, ARGUMENTS, UNCLAIMED, UNFINISHED = range(8, 13)  # words of the workspace's header
MAX_THREADS = 16
SPINS, NAP = 2000, 50  # idle turns before a helper starts to take naps of these microseconds


def available() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit) if limit.isdecimal() else MAX_THREADS))


def _work(f: Function, header: Pointer) -> None:
    with f.repeat() as proceed:
        proceed((header + UNCLAIMED).acquire() > 0)
        left = (header + UNCLAIMED).atomic("sub", 1)
        proceed(left > 0)
        f.call((header + TASK).follow(), (header + ARGUMENTS).follow(), left - 1)
        (header + UNFINISHED).atomic("sub", 1)


def _give_way(f: Function) -> None:
    f.call("sched_yield", returns=literal(f, 0, np.int32))


def share(f: Function, header: Pointer, task: Callable[..., None], arguments: Pointer, count: int) -> None:
    """Emits `task(f, arguments, i)` for each `i` below `count`, on whichever threads come."""
    inner = Function(f.module)
    parameters: list[Pointer | Value] = [Pointer(inner, "%a0", INDEX), Value(inner, "%a1", INDEX)]
    task(inner, *parameters)
    header[TASK] = Pointer(f, f"@{f.module.intern(inner.close(parameters))}", BYTE)
    header[ARGUMENTS], header[UNFINISHED] = arguments, count
    (header + UNCLAIMED).release(count)
    f.outline(_finish, header)


def _finish(f: Function, header: Pointer) -> None:
    _work(f, header)
    with f.repeat() as proceed:
        proceed((header + UNFINISHED).acquire() > 0)
        _give_way(f)


def emit_help(f: Function, header: Pointer) -> None:
    """What a helper does for as long as the program runs."""
    header, idle = header.to(INDEX), f.variable(0)
    with f.repeat() as proceed:
        proceed((header + RUNNING).acquire() != 0)
        idle.set(((header + UNCLAIMED).acquire() > 0).select(0, idle.get() + 1))
        _work(f, header)
        _give_way(f)
        with f.when(idle.get() > SPINS):
            f.call("usleep", literal(f, NAP, np.int32), returns=literal(f, 0, np.int32))


def _serve(calls: queue.SimpleQueue) -> None:
    while True:
        calls.get()()


@functools.cache
def helpers(count: int) -> queue.SimpleQueue:
    """A queue of functions for `count` threads to call."""
    calls: queue.SimpleQueue = queue.SimpleQueue()
    for _ in range(count):
        threading.Thread(target=_serve, args=(calls,), name="autodiff helper", daemon=True).start()
    return calls


os.register_at_fork(after_in_child=helpers.cache_clear)
