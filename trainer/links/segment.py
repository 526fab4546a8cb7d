"""Arrays that the processes of one host share. The file behind them has no name, so no crash can leave it behind."""

import contextlib
import ctypes
import itertools
import math
import mmap
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from autodiff.tensor import Shape

Spec = Sequence[tuple[Shape, np.dtype]]
ALIGNMENT = 128
STAGGER = 5 * ALIGNMENT  # between arrays, so that equal ones that are read together fall in different cache sets
HUGE_PAGE = 2 << 20
MADV_COLLAPSE = 25
MFD_CLOEXEC = 1


class Segment:
    """Zeroed arrays. It can be sent to the host's other processes for as long as its maker holds it."""

    def __init__(self, spec: Spec, on_disk: bool = False):
        self.spec = spec
        lengths = (-(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT + STAGGER for shape, dtype in spec)
        *self.offsets, self.size = itertools.accumulate(lengths, initial=0)
        if sys.platform == "linux":
            self._file = tempfile.TemporaryFile() if on_disk else _memory_file()  # noqa: SIM115
            self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        else:
            self._file = tempfile.NamedTemporaryFile(prefix="shardgrad-")  # noqa: SIM115
            self.path = self._file.name
        self._file.truncate(self.size)
        if on_disk and sys.platform == "linux":  # a full disk is then an error here, not a crash on first touch
            os.posix_fallocate(self._file.fileno(), 0, self.size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def open(self) -> list[np.ndarray]:
        with open(self.path, "r+b") as file:
            memory = mmap.mmap(file.fileno(), self.size)
        return [np.ndarray(*kind, memory, offset) for kind, offset in zip(self.spec, self.offsets, strict=True)]


def _memory_file() -> BinaryIO:
    """From libc, since the Pythons of conda have no `os.memfd_create`."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"shardgrad", MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "r+b")


def use_huge_pages(array: np.ndarray) -> None:
    """Asks Linux to, for one of a Segment's arrays. With small pages, each row of a large table misses the TLB."""
    memory: Any = array.base
    offset = array.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    start, stop = offset // HUGE_PAGE * HUGE_PAGE, min(offset + array.nbytes + HUGE_PAGE - 1, len(memory))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # an older kernel, or no huge page is free
            memory.madvise(MADV_COLLAPSE, start, stop // HUGE_PAGE * HUGE_PAGE - start)
