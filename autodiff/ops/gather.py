"""Primitives that read rows by index, and their transposes. Indices are valid: `CheckIndex` sees to that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.ops.base import Routing, Type, with_batch
from autodiff.ops.shape import align, reshape
from autodiff.tensor import Array, TraceError


def _end_to_end(size: int, index: Array, rows: int) -> Array:
    """Each sample's indices into its own table, as indices into all the tables laid end to end."""
    return index + align(np.arange(size) * rows, index.ndim - 1)


@dataclass(frozen=True)
class Take(Routing):
    """`table[index]`."""

    selects = True

    def infer(self, table: Array, index: Array) -> Type:
        return index.shape + table.shape[1:], table.dtype

    def evaluate(self, table: Array, index: Array) -> Array:
        return table[index]

    def batch(self, size: int, batched: Sequence[bool], table: Array, index: Array) -> Array:
        if not batched[0]:
            return self(table, index)
        table, index = with_batch(size, batched, (table, index))
        rows = table.shape[1]
        return self(reshape(table, (size * rows, *table.shape[2:])), _end_to_end(size, index, rows))

    def vjp(self, position: int, cotangent: Array, result: Array, table: Array, index: Array) -> Array:
        return Scatter(table.shape[0])(cotangent, index)


@dataclass(frozen=True)
class Scatter(Routing):
    """A table of `rows` zeros, with `updates` added at `index`."""

    rows: int

    def infer(self, updates: Array, index: Array) -> Type:
        return (self.rows, *updates.shape[index.ndim :]), updates.dtype

    def evaluate(self, updates: Array, index: Array) -> Array:
        table = np.zeros(*self.infer(updates, index))
        np.add.at(table, index, updates)
        return table

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Array:
        updates, index = with_batch(size, batched, operands)
        tables = Scatter(size * self.rows)(updates, _end_to_end(size, index, self.rows))
        return reshape(tables, (size, self.rows, *tables.shape[1:]))

    def vjp(self, position: int, cotangent: Array, result: Array, updates: Array, index: Array) -> Array:
        return Take()(cotangent, index)


def _entries(start: Array, stop: Array) -> tuple[np.ndarray, np.ndarray]:
    """The position of every entry of the bags, and the bag that it is in."""
    counts = np.ravel(stop - start)
    bag = np.repeat(np.arange(counts.size), counts)
    return np.arange(bag.size) + (np.ravel(stop) - np.cumsum(counts))[bag], bag


def _scaled(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return rows * align(weights, rows.ndim - 1)


@dataclass(frozen=True)
class Pool(Routing):
    """For each bag, the sum of `weights[j] * table[index[j]]` over `start <= j < stop`.

    The bags' lengths are data, so a ragged column costs only its entries and needs no recompiling.
    """

    def infer(self, table: Array, index: Array, weights: Array, start: Array, stop: Array) -> Type:
        return start.shape + table.shape[1:], table.dtype

    def evaluate(self, table: Array, index: Array, weights: Array, start: Array, stop: Array) -> Array:
        entry, bag = _entries(start, stop)
        sums = Scatter(start.size)(_scaled(table[index[entry]], weights[entry]), bag)
        return sums.reshape(start.shape + table.shape[1:])

    def batch(
        self, size: int, batched: Sequence[bool], table: Array, index: Array, weights: Array, *ends: Array
    ) -> Array:
        if any(batched[:3]):
            raise TraceError("vmap can map the start and stop of a bag, but not its table or its entries")
        return self(table, index, weights, *with_batch(size, batched[3:], ends))

    def vjp(self, position: int, cotangent: Array, result: Array, table: Array, *bags: Array) -> Array:
        if position:
            raise TraceError("the weights of a bag are data: wrap them in ad.stop_gradient")
        return Unpool(table.shape[0])(cotangent, *bags)


@dataclass(frozen=True)
class Unpool(Routing):
    """A table of `rows` zeros, with `weights[j]` times its bag's update added at `index[j]`."""

    rows: int

    def infer(self, updates: Array, index: Array, weights: Array, start: Array, stop: Array) -> Type:
        return (self.rows, *updates.shape[start.ndim :]), updates.dtype

    def evaluate(self, updates: Array, index: Array, weights: Array, start: Array, stop: Array) -> Array:
        entry, bag = _entries(start, stop)
        updates = updates.reshape((start.size, *updates.shape[start.ndim :]))
        return Scatter(self.rows)(_scaled(updates[bag], weights[entry]), index[entry])

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Array:
        raise TraceError("per-sample gradients of a pooled table are not supported: differentiate the batch's sum")

    def vjp(self, position: int, cotangent: Array, result: Array, updates: Array, *bags: Array) -> Array:
        return Pool()(cotangent, *bags)
