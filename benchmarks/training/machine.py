"""The cores that the benchmark runs on, and what BLAS gets out of them."""

import os
import sys
import timeit
from ctypes import c_float

import numpy as np
from scipy_openblas32 import dll as blas

from benchmarks.training.workloads import CORES

ROW_MAJOR, NO_TRANSPOSE = 101, 111


def keep_to_cores() -> None:
    """Confines this process and its children, since JAX takes every core that it may run on."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    else:
        print(f"This system cannot pin processes: JAX may use more than {CORES} cores.", file=sys.stderr)


def peak_flops(size: int = 1024) -> float:
    """Float32 operations a second, were every core to match the best square product on one."""
    matrices = np.ones((3, size, size), np.float32)
    a, b, out = (matrix.ctypes for matrix in matrices)
    layout = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, size, size, size)
    arguments = (*layout, c_float(1), a, size, b, size, c_float(0), out, size)
    blas.scipy_openblas_set_num_threads(1)
    seconds = min(timeit.repeat(lambda: blas.scipy_cblas_sgemm(*arguments), number=1, repeat=30))
    return CORES * 2 * size**3 / seconds
