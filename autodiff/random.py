"""Random numbers as a pure function of a key, so that they are the same however the work is divided."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from autodiff.ops.base import as_array
from autodiff.tensor import Array, Shape

_keys: ContextVar[Iterator[Array] | None] = ContextVar("keys", default=None)


def _mix(x: Array) -> Array:
    """MurmurHash3's finalizer: a bijection of 32 bits in which each bit flips about half of the others."""
    x = np.multiply(x ^ (x >> 16), 0x85EBCA6B)  # the ufunc wraps round silently; the operator warns on scalars
    x = np.multiply(x ^ (x >> 13), 0xC2B2AE35)
    return x ^ (x >> 16)


def fold_in(key: Array, *integers: Array) -> Array:
    """A new key, or an array of them, from `key` (a seed will do) and the low 32 bits of some integers."""
    key = as_array(key).astype(np.uint32)
    for integer in integers:
        key = _mix(_mix(np.add(key, 0x9E3779B9)) ^ as_array(integer).astype(np.uint32))
    return key


def uniform(key: Array, shape: Shape = ()) -> Array:
    """float32 numbers in [0, 1)."""
    bits = fold_in(key, np.arange(math.prod(shape), dtype=np.uint32).reshape(shape))
    return (bits >> 8).astype(np.int32).astype(np.float32) * 2.0**-24


@contextlib.contextmanager
def keyed(key: Array) -> Iterator[None]:
    """Turns on `nn.dropout` within the block: each call there draws a key of its own from `key`."""
    token = _keys.set(fold_in(key, count) for count in itertools.count())
    try:
        yield
    finally:
        _keys.reset(token)


def next_key() -> Array | None:
    """The next key of the enclosing `keyed` block; None outside one."""
    keys = _keys.get()
    return None if keys is None else next(keys)
