"""Small square matrices, for which a call to LAPACK through NumPy would cost more than the arithmetic."""

import math
from collections.abc import Iterator

from autodiff.native import elementary
from autodiff.native.ir import Function
from autodiff.native.machine import host
from autodiff.native.rows import add_row, copy_row, pieces
from autodiff.native.values import Index, Pointer, Value, literal
from autodiff.tensor import Tensor

SINGULAR, INDEFINITE = 3, 4  # faults
MAX_BYTES = 64 << 10  # of the stack, for one matrix and its right-hand sides


def fits(node: Tensor) -> bool:
    sides = [x.shape[-2:] for x in node.operands]
    return node.dtype.kind == "f" and 0 < sum(map(math.prod, sides)) * node.dtype.itemsize <= MAX_BYTES


def _padded(count: int, like: Pointer) -> int:
    return -(-count // host().lanes(like.dtype)) * host().lanes(like.dtype)


def _add_from(column: Index, to: Pointer, source: Pointer, width: int, scale: Value) -> None:
    """Adds a multiple of a padded row to another, from the vector that holds `column` on."""
    lanes = host().lanes(to.dtype)
    for j in to.f.range(column & -lanes, width, lanes):
        to[j] = (source + j).load(lanes).intrinsic("fmuladd", scale, (to + j).load(lanes))


def _eliminate(f: Function, rows: Pointer, size: int, width: int) -> Iterator[tuple[Value, Value]]:
    """Makes the rows upper triangular, with partial pivoting. Yields each pivot, and whether rows were swapped."""
    for k in f.range(size):
        best, largest = f.variable(k), f.variable(rows[k * width + k].intrinsic("fabs"))
        for i in f.range(k + 1, size):
            magnitude = rows[i * width + k].intrinsic("fabs")
            larger = magnitude > largest.get()
            best.set(larger.select(i, best.get()))
            largest.set(larger.select(magnitude, largest.get()))
        top, other = rows + k * width, rows + best.get() * width
        for j, lanes in pieces(f, width, rows.dtype):
            top[j], other[j] = (other + j).load(lanes), (top + j).load(lanes)
        pivot = top[k]
        yield pivot, best.get() != k
        with f.when(pivot != 0):
            for i in f.range(k + 1, size):
                _add_from(k + 1, rows + i * width, top, width, -(rows[i * width + k] / pivot))


def _load(f: Function, rows: Pointer, width: int, source: Pointer, size: int, columns: int) -> None:
    for i in f.range(size):
        copy_row(rows + i * width, source + i * columns, columns)


def solve(f: Function, node: Tensor, fault: Pointer, a: Pointer, b: Pointer, result: Pointer) -> None:
    *stack, size, columns = node.shape
    left = _padded(size, a)
    width = left + _padded(columns, a)
    rows = f.stack(a.dtype, size * width)
    for matrix in f.range(math.prod(stack)):
        rows.clear(size * width)
        _load(f, rows, width, a + matrix * (size * size), size, size)
        _load(f, rows + left, width, b + matrix * (size * columns), size, columns)
        for pivot, _ in _eliminate(f, rows, size, width):
            with f.when(pivot == 0):
                fault[0] = SINGULAR
        x = result + matrix * (size * columns)
        for done in f.range(size):
            k = size - 1 - done
            for j, lanes in pieces(f, columns, a.dtype):
                x[k * columns + j] = (rows + (k * width + left + j)).load(lanes) / rows[k * width + k]
            for i in f.range(k):
                add_row(rows + (i * width + left), x + k * columns, columns, -rows[i * width + k])


def slogdet(f: Function, node: Tensor, fault: Pointer, a: Pointer, result: Pointer) -> None:
    *stack, size, _ = node.operands[0].shape
    width = _padded(size, a)
    rows = f.stack(a.dtype, size * width)
    for matrix in f.range(math.prod(stack)):
        rows.clear(size * width)
        _load(f, rows, width, a + matrix * (size * size), size, size)
        sign, total = f.variable(literal(f, 1, a.dtype)), f.variable(literal(f, 0, a.dtype))
        for pivot, swapped in _eliminate(f, rows, size, width):
            sign.set((pivot == 0).select(0, (swapped ^ (pivot < 0)).select(-sign.get(), sign.get())))
            total.set(total.get() + elementary.log(pivot.intrinsic("fabs")))
        result[2 * matrix], result[2 * matrix + 1] = sign.get(), total.get()


def cholesky(f: Function, node: Tensor, fault: Pointer, a: Pointer, result: Pointer) -> None:
    """Works on the transpose, whose updates run along rows."""
    *stack, size, _ = node.shape
    width = _padded(size, a)
    rows = f.stack(a.dtype, size * width)
    result.clear(node.size)
    for matrix in f.range(math.prod(stack)):
        rows.clear(size * width)
        for i in f.range(size):
            for j in f.range(i + 1):
                rows[j * width + i] = (a + matrix * (size * size))[i * size + j]
        for k in f.range(size):
            top = rows + k * width
            with f.when(top[k] <= 0):
                fault[0] = INDEFINITE
            root = top[k].intrinsic("sqrt")
            for i in f.range(k, size):
                (result + matrix * (size * size))[i * size + k] = top[i] / root
            for i in f.range(k + 1, size):
                _add_from(i, rows + i * width, top, width, -(top[i] / top[k]))
