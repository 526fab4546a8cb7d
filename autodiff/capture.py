"""Constants keep the values that they had when they were used, whatever is written to their arrays afterwards."""

from contextvars import ContextVar
from typing import Any

import numpy as np

LARGE = 1 << 15  # elements; copying fewer costs less than keeping track of them

_scope: ContextVar["Scope | None"] = ContextVar("scope", default=None)
_on_loan: set[int] = set()


def _copy(array: np.ndarray) -> np.ndarray:
    repeats = 0 in array.strides  # a broadcast stays one
    copy = (array[tuple(slice(None if stride else 1) for stride in array.strides)] if repeats else array).copy("K")
    copy.setflags(write=False)
    return np.broadcast_to(copy, array.shape) if repeats else copy


class Scope:
    """The time in which one function is recorded.

    Where the record ends with the scope (`brief`), large arrays are not copied but made read-only until then.
    """

    def __init__(self, brief: bool = False):
        self.outer = _scope.get()
        self.brief: bool = brief and (self.outer is None or self.outer.brief)
        self.locked: list[np.ndarray] = []
        self.copies: dict[int, np.ndarray] = {}

    def __enter__(self) -> None:
        self.token = _scope.set(self.outer if self.brief and self.outer else self)

    def __exit__(self, *error: Any) -> None:
        _scope.reset(self.token)
        for array in self.locked:
            array.setflags(write=True)
            _on_loan.discard(id(array))

    def keep(self, array: np.ndarray, owner: np.ndarray) -> np.ndarray:
        mine = id(owner) not in _on_loan or any(owner is other for other in self.locked)
        if self.brief and mine and owner.flags.owndata and (owner.flags.writeable or id(owner) in _on_loan):
            for each in (owner, array):
                if each.flags.writeable:
                    _on_loan.add(id(each))
                    self.locked.append(each)
                    each.setflags(write=False)
            return array
        copy = self.copies.get(id(array))
        if copy is None or copy.dtype != array.dtype or not np.array_equal(copy, array):
            copy = self.copies[id(array)] = _copy(array)
        return copy


def frozen(array: np.ndarray) -> np.ndarray:
    """The array's present values, in an array that nobody can write to."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    if owner.flags.owndata and not (array.flags.writeable or owner.flags.writeable or id(owner) in _on_loan):
        return array
    scope = _scope.get() if array.size >= LARGE else None
    return scope.keep(array, owner) if scope else _copy(array)
