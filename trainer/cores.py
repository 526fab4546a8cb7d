"""How many processes or threads this one can keep busy."""

import contextlib
import math
import os
from pathlib import Path

QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """A container sees all its host's cores, but is stalled beyond its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or it says "max"
        quota, period = map(int, QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
