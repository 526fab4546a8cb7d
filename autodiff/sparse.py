"""A table of which only some rows are stored: a leaf type whose gradient costs only the rows that were read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff import algebra
from autodiff.control.custom import custom_vjp
from autodiff.ops.elementwise import CheckIndex
from autodiff.ops.gather import Scatter


@dataclass(frozen=True, eq=False)
class RowSparse:
    """A table of `length` rows, which are zero except for `values` at the sorted and distinct `rows`."""

    rows: np.ndarray
    values: np.ndarray
    length: int

    @classmethod
    def from_dense(cls, table: np.ndarray) -> "RowSparse":
        return cls(np.arange(len(table)), table, len(table))

    @classmethod
    def from_rows(cls, rows: Any, values: Any, length: int) -> "RowSparse":
        """Rows may come in any order, and repeated ones add up."""
        distinct, places = np.unique(CheckIndex(length)(np.asarray(rows, np.int64)), return_inverse=True)
        return cls(distinct, Scatter(len(distinct))(np.asarray(values), places.reshape(np.shape(rows))), length)

    def to_dense(self) -> np.ndarray:
        return Scatter(self.length)(self.values, self.rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.to_dense(), dtype)

    def __add__(self, other: "RowSparse") -> "RowSparse":
        rows, values = np.concatenate([self.rows, other.rows]), np.concatenate([self.values, other.values])
        return self.from_rows(rows, values, self.length)

    def __getitem__(self, index: Any) -> np.ndarray:
        """The rows at an integer or an array of them."""
        if isinstance(index, tuple) or (np.size(index) and np.asarray(index).dtype.kind not in "iu"):
            raise IndexError("a RowSparse takes only an integer or an array of them: write table[rows][...]")
        return _lookup(self, np.array(index, np.int64))


@custom_vjp
def _lookup(table: RowSparse, index: np.ndarray) -> np.ndarray:
    index = CheckIndex(table.length)(index)
    result = np.zeros(index.shape + table.values.shape[1:], table.values.dtype)
    places = np.asarray(np.searchsorted(table.rows, index))
    stored = np.searchsorted(table.rows, index, "right") > places
    result[stored] = table.values[places[stored]]
    return result


_lookup.defvjp(
    lambda table, index: (_lookup(table, index), (index, table.length)),
    lambda saved, cotangent: (RowSparse.from_rows(saved[0], cotangent, saved[1]), None),
)
algebra.register(
    RowSparse,
    zero=lambda x: RowSparse(x.rows[:0], x.values[:0], x.length),
    add=RowSparse.__add__,
    one=lambda x: RowSparse.from_dense(np.ones((x.length, *x.values.shape[1:]), x.values.dtype)),
)
