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
MADV_COLLAPSE, MAP_FIXED, MFD_CLOEXEC = 25, 0x10, 1


class Segment:
    """Zeroed arrays. It can be sent to the host's other processes for as long as its maker holds it."""

    def __init__(self, spec: Spec, on_disk: bool = False):
        self.spec = spec
        lengths = (-(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT + STAGGER for shape, dtype in spec)
        *self.offsets, end = itertools.accumulate(lengths, initial=0)
        self.size = end + -end % HUGE_PAGE
        if sys.platform == "linux":
            self._file = tempfile.TemporaryFile() if on_disk else _memory_file()  # noqa: SIM115
            self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        else:
            self._file = tempfile.NamedTemporaryFile(prefix="shardgrad-")  # noqa: SIM115
            self.path = self._file.name
        self._file.truncate(self.size + HUGE_PAGE)
        if on_disk and sys.platform == "linux":  # a full disk is then an error here, not a crash on first touch
            os.posix_fallocate(self._file.fileno(), 0, self.size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def open(self) -> list[np.ndarray]:
        with open(self.path, "r+b") as file:
            memory, start = _map(file, self.size)
        return [np.ndarray(*kind, memory, start + at) for kind, at in zip(self.spec, self.offsets, strict=True)]


def _map(file: BinaryIO, size: int) -> tuple[mmap.mmap, int]:
    """A range of addresses, and where the file starts in it. Only at a multiple of HUGE_PAGE can it have such pages."""
    memory = mmap.mmap(file.fileno(), size + HUGE_PAGE)
    start = -_address(memory) % HUGE_PAGE
    place, how = ctypes.c_void_p(_address(memory) + start), mmap.MAP_SHARED | MAP_FIXED
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    _call_libc("mmap", place, ctypes.c_size_t(size), protection, how, file.fileno(), ctypes.c_int64(0))
    return memory, start


def _address(memory: mmap.mmap) -> int:
    return np.frombuffer(memory, np.uint8).ctypes.data


def _call_libc(name: str, *arguments: Any) -> int:
    result = getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _memory_file() -> BinaryIO:
    """From libc, since the Pythons of conda have no `os.memfd_create`."""
    return open(_call_libc("memfd_create", b"shardgrad", MFD_CLOEXEC), "r+b")


def use_huge_pages(array: np.ndarray) -> None:
    """Asks Linux to, for one of a Segment's arrays. With small pages, each row of a large table misses the TLB."""
    if sys.platform != "linux" or not array.size:
        return
    memory: Any = array.base
    start = array.ctypes.data // HUGE_PAGE * HUGE_PAGE - _address(memory)
    firsts = np.frombuffer(memory, np.uint8)[start : array.ctypes.data + array.nbytes - _address(memory) : HUGE_PAGE]
    firsts.sum()  # a huge page is made only where there is a small one
    with contextlib.suppress(OSError):  # an older kernel, or no huge page is free
        memory.madvise(MADV_COLLAPSE, start, len(firsts) * HUGE_PAGE)
