"""Matrix products that skip the zeros which a ReLU leaves: about half of its results, and of their cotangents.

A row of the result stays in registers. For each number of the rectified operand that is not zero, it takes a row
from a panel of the other operand. That is a load for every multiplication, which the first cache just keeps up with.
"""

import math
import operator
from typing import Any

import numpy as np

from autodiff.native.ir import Function
from autodiff.native.machine import host
from autodiff.native.matmul import Lookahead, Matrix, even, matmul, pack, transposed
from autodiff.native.values import INDEX, Pointer, literal
from autodiff.native.views import VIEWING, View
from autodiff.ops.elementwise import Copy, Ufunc, Where
from autodiff.tensor import Tensor

VECTORS = 8  # of a row: enough sums in flight to hide the latency of each
DEPTH, MASK = 32, np.dtype(np.uint32)  # a panel's rows, and a bit for each
ROWS = 512  # of a block of the result, which stays in the second cache
MIN_ROWS, MIN_VECTORS = 32, 4  # with fewer, copying the panel or waiting for sums takes what skipping saves


def _is_zero(node: Tensor) -> bool:
    while isinstance(node.op, VIEWING):
        node = node.operands[0]
    return node.value is not None and not node.value.any()


def is_rectified(node: Tensor, patience: int = 8) -> bool:
    """A guess from the graph. A wrong one costs time, and changes no result."""

    def any_of(nodes: tuple[Tensor, ...]) -> bool:
        return patience > 0 and any(is_rectified(x, patience - 1) for x in nodes)

    match node.op:
        case Ufunc("maximum"):
            return any(map(_is_zero, node.operands))
        case Where():
            return any(map(_is_zero, node.operands[1:])) and any_of(node.operands[0].operands + node.operands[1:])
        case Ufunc("multiply" | "divide") | Copy():
            return any_of(node.operands)
    return isinstance(node.op, VIEWING) and any_of(node.operands)


def product(f: Function, left: View, right: View, x: Pointer, y: Pointer, result: Pointer) -> None:
    """As `matmul`, which it is where neither operand is rectified."""
    turned = [View(v.base, (v.shape[0], *v.shape[:0:-1]), (v.strides[0], *v.strides[:0:-1])) for v in (right, left)]
    if _pays(left, right):
        _skipping(f, left, right, x, y, result, flipped=False)
    elif _pays(turned[0], turned[1]):
        _skipping(f, turned[0], turned[1], y, x, result, flipped=True)
    else:
        matmul(f, left, right, x, y, result)


def _pays(rectified: View, other: View) -> bool:
    (_, m, k), n = rectified.shape, other.shape[2]
    is_large = m >= MIN_ROWS and k >= DEPTH and n >= MIN_VECTORS * host().lanes(other.base.dtype)
    return is_large and 1 in rectified.strides[1:] and is_rectified(rectified.base)


def _skipping(f: Function, left: View, right: View, x: Pointer, y: Pointer, result: Pointer, flipped: bool) -> None:
    """The left operand is the rectified one. The result is stored transposed if `flipped`."""
    (count, m, k), n = left.shape, right.shape[2]
    lanes = host().lanes(result.dtype)
    width, tall = even(n, VECTORS * lanes, lanes), even(m, ROWS, lanes)
    panel, block = f.stack(result.dtype, DEPTH * width), f.stack(result.dtype, tall * width + 4)
    masks = f.stack(MASK, tall)
    for i in f.range(count):
        a = Matrix(x + i * left.strides[0], *left.strides[1:])
        b = Matrix(y + i * right.strides[0], *right.strides[1:])
        c = Matrix(result + i * (m * n), *((1, m) if flipped else (n, 1)))
        for column, columns in f.chunks(n, width):
            padded = math.ceil(columns / lanes) * lanes
            for row, rows in f.chunks(m, tall):
                block.clear(rows * padded)
                for inner, depth in f.chunks(k, DEPTH):
                    f.outline(pack, panel, *b.at(inner, column), depth, columns)
                    f.outline(_find, masks, *a.at(row, inner), rows, depth)
                    f.outline(_keep_all_unless_finite, masks, panel, rows, depth, padded)
                    ahead = b.at(inner + DEPTH, column)
                    f.outline(_add_rows, block, masks, panel, rows, padded, *a.at(row, inner), *ahead)
                f.outline(_store, *c.at(row, column), block, rows, columns, padded)


def _find(f: Function, masks: Pointer, start: Pointer, down: int, across: int, rows: int, depth: int) -> None:
    """For each row, a bit for each number that is not zero."""
    if across == 1:
        for i in f.range(rows):
            flags = ((start + i * down).load(depth) != 0).resize(DEPTH)
            masks[i] = flags.emit(f"bitcast {flags} to i{DEPTH}", MASK, lanes=1)
        return
    for i, lanes in f.chunks(rows, 2 * host().lanes(start.dtype)):
        found = f.variable(literal(f, 0, MASK, lanes))
        for j in f.range(depth):
            flags = (start + (i + (depth - 1 - j) * across)).load(lanes) != 0
            found.set(found.get() + found.get() + flags.astype(MASK))
        masks[i] = found.get()


def _keep_all_unless_finite(f: Function, masks: Pointer, panel: Pointer, rows: int, depth: int, width: int) -> None:
    """Zero times infinity is NaN, so then no zero may be skipped."""
    total = f.variable(literal(f, 0, panel.dtype, width))
    for j in f.range(depth):
        total.set(total.get() + (panel + j * width).load(width))
    with f.when(~(total.get().fold(operator.add, 0).intrinsic("fabs") < math.inf)):
        for i in f.range(rows):
            masks[i] = (1 << depth) - 1


def _add_rows(f: Function, block: Pointer, masks: Pointer, panel: Pointer, rows: int, width: int, *both: Any) -> None:
    """`both` are the fields of two Matrices: the left operand, and where the next panel lies."""
    lanes, (left, down, across) = host().lanes(block.dtype), both[:3]
    following = Lookahead(Matrix(*both[3:]), DEPTH, width, rows)
    for i in f.range(rows):
        with f.when(f.index(i) < following.steps):
            following.fetch(i)
        mask, row, numbers = f.variable(masks[i]), block + i * width, left + i * down
        sums = {j: f.variable((row + j).load(lanes)) for j in range(0, width, lanes)}
        with f.repeat() as proceed:
            bits = mask.get()
            proceed(bits != 0)
            k = f.call(f"llvm.cttz.i{DEPTH}", bits, literal(f, True, bool), returns=bits).astype(INDEX)
            mask.set(bits & (bits - 1))
            number, taken = numbers[k * across].splat(lanes), panel + k * width
            for j, total in sums.items():
                total.set(number.intrinsic("fmuladd", (taken + j).load(lanes), total.get()))
        for j, total in sums.items():
            row[j] = total.get()


def _store(
    f: Function, result: Pointer, down: int, across: int, block: Pointer, rows: int, columns: int, width: int
) -> None:
    if across == 1:
        for i in f.range(rows):
            result[i * down] = (block + i * width).load(columns)
        return
    for i, lanes in f.chunks(rows, host().lanes(block.dtype)):
        for j, side in f.chunks(columns, 4):
            for offset, vector in enumerate(transposed(block + (i * width + j), width, lanes)[:side]):
                result[i + (j + offset) * across] = vector.resize(lanes)
