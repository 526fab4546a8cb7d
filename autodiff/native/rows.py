"""The code that reads and adds whole rows of a table by index."""

import math
from collections.abc import Iterator

import numpy as np

from autodiff.native.arithmetic import check_index
from autodiff.native.ir import Function
from autodiff.native.machine import LINE, host
from autodiff.native.values import INDEX, Index, Pointer, Value, literal, maximum, minimum
from autodiff.ops.ordered import Cumsum
from autodiff.tensor import Tensor

LINES_AHEAD = 24  # about as many misses as a core can have in flight


def pieces(f: Function, width: int, dtype: np.dtype) -> Iterator[tuple[Index, int]]:
    """The start and the lanes of each vector of a row."""
    return f.chunks(width, 2 * host().lanes(dtype))


def copy_row(to: Pointer, source: Pointer, width: int, scale: Value | None = None) -> None:
    for start, lanes in pieces(to.f, width, to.dtype):
        term = (source + start).load(lanes)
        to[start] = term if scale is None else term * scale


def add_row(to: Pointer, source: Pointer, width: int, scale: Value | None = None) -> None:
    for start, lanes in pieces(to.f, width, to.dtype):
        term = (source + start).load(lanes)
        to[start] = (to + start).load(lanes) + (term if scale is None else term * scale)


def prefetch_row(row: Pointer, width: int, write: bool = False) -> None:
    """A long row needs only its start: the CPU sees where it goes on."""
    step = LINE // row.dtype.itemsize
    for start in sorted({*range(0, min(width, 16 * step), step), min(width, 16 * step) - 1}):
        (row + start).prefetch(write)


def indexed(table: Pointer, rows: int, width: int, index: Pointer, count: Index) -> Iterator[tuple[Index, Pointer]]:
    """Each position of `index` with its row of `table`, fetched ahead. No index can reach outside the table."""
    ahead = max(2, LINES_AHEAD // math.ceil(max(width, 1) * table.dtype.itemsize / LINE))
    for i in table.f.range(count):
        if rows * width * table.dtype.itemsize > 1 << 16:
            prefetch_row(table + index[minimum(i + ahead, count - 1)].astype(INDEX) * width, width)
        yield i, table + minimum(index[i].astype(np.uint64), rows - 1) * width


def take(f: Function, node: Tensor, fault: Pointer, table: Pointer, index: Pointer, result: Pointer) -> None:
    rows, *row = node.operands[0].shape
    width = math.prod(row)
    for i, source in indexed(table, rows, width, index, node.operands[1].size):
        copy_row(result + i * width, source, width)


def scatter(f: Function, node: Tensor, fault: Pointer, updates: Pointer, index: Pointer, table: Pointer) -> None:
    width = math.prod(node.shape[1:])
    table.clear(node.size)
    for i, row in indexed(table, node.shape[0], width, index, node.operands[1].size):
        add_row(row, updates + i * width, width)


def _entries(node: Tensor, rows: int, fault: Pointer, *bags: Pointer) -> Iterator[tuple[Index, Value, Value]]:
    """Each entry's bag, row and weight."""
    f, (index, weights, start, stop) = fault.f, bags
    length = literal(f, min(node.operands[1].size, node.operands[2].size), INDEX)
    for bag in f.range(node.operands[3].size):
        for j in f.range(maximum(start[bag].astype(INDEX), 0), minimum(stop[bag].astype(INDEX), length)):
            yield bag, check_index(index[j].astype(INDEX), rows, fault), weights[j]


def pool(f: Function, node: Tensor, fault: Pointer, table: Pointer, *rest: Pointer) -> None:
    *bags, result = rest
    rows, *shape = node.operands[0].shape
    width = math.prod(shape)
    result.clear(node.size)
    for bag, row, weight in _entries(node, rows, fault, *bags):
        add_row(result + bag * width, table + row * width, width, weight)


def unpool(f: Function, node: Tensor, fault: Pointer, updates: Pointer, *rest: Pointer) -> None:
    *bags, table = rest
    width = math.prod(node.shape[1:])
    table.clear(node.size)
    for bag, row, weight in _entries(node, node.shape[0], fault, *bags):
        add_row(table + row * width, updates + bag * width, width, weight)


def cumsum(f: Function, node: Tensor, fault: Pointer, x: Pointer, result: Pointer) -> None:
    assert isinstance(node.op, Cumsum)
    length, width = node.shape[node.op.axis], math.prod(node.shape[node.op.axis + 1 :])
    for block in f.range(0, node.size, length * width):
        for start, lanes in pieces(f, width, x.dtype):
            total = f.variable(literal(f, 0, x.dtype, lanes))
            for row in f.range(length):
                at = block + start + row * width
                total.set(total.get() + (x + at).load(lanes))
                result[at] = total.get()
