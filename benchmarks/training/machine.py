"""The cores that the benchmark runs on, and what BLAS gets out of them."""

import os
import sys
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.training.workloads import CORES


def keep_to_cores() -> None:
    """Confines this process and its children, since JAX takes every core that it may run on."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    else:
        print(f"This system cannot pin processes: JAX may use more than {CORES} cores.", file=sys.stderr)


def peak_flops(size: int = 1024) -> float:
    """Float32 operations a second, were every core to match the best square product on one."""
    a, b, out = np.ones((3, size, size), np.float32)
    with threadpool_limits(1):
        seconds = min(timeit.repeat(lambda: np.matmul(a, b, out=out), number=1, repeat=30))
    return CORES * 2 * size**3 / seconds
