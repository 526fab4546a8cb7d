"""Matrix products, generated for their exact shapes and strides.

A tile of the result stays in registers. It takes vectors from a narrow panel of the right operand, copied to
fit the first cache, and single numbers from the left operand where that lies. BLAS copies both operands and
clears the result first, which at the sizes of a training step is a large part of its time.
"""

import math
from typing import NamedTuple

from autodiff.native.ir import Function
from autodiff.native.machine import LINE, host
from autodiff.native.values import Index, Pointer, Value, literal
from autodiff.native.views import View

PANEL_BYTES = 16 << 10  # half of the smallest first cache
BLOCK_BYTES = 256 << 10  # of the left operand, which each panel meets: half of a small second cache


class Matrix(NamedTuple):
    start: Pointer
    down: int
    across: int

    def at(self, row: Index, column: Index) -> "Matrix":
        return self._replace(start=self.start + row * self.down + column * self.across)


def even(count: int, most: int, multiple: int = 1) -> int:
    """The size of equal blocks of about `most` at most."""
    return math.ceil(count / math.ceil(count / most) / multiple) * multiple


def matmul(f: Function, left: View, right: View, x: Pointer, y: Pointer, result: Pointer) -> None:
    """(count, m, k) times (count, k, n), into a dense result."""
    (count, m, k), n = left.shape, right.shape[2]
    lanes, size = host().lanes(result.dtype), result.dtype.itemsize
    vectors = min(host().registers // 8, math.ceil(n / lanes))
    height, width = min(host().registers * 3 // 4 // vectors, 12), vectors * lanes
    deep = even(k, PANEL_BYTES // (width * size))
    tall = even(m, BLOCK_BYTES // (deep * size), height)
    panel = f.stack(result.dtype, deep * width)
    for i in f.range(count):
        a = Matrix(x + i * left.strides[0], *left.strides[1:])
        b = Matrix(y + i * right.strides[0], *right.strides[1:])
        c = Matrix(result + i * (m * n), n, 1)
        for row, rows in f.chunks(m, tall):
            for inner in f.range(0, k, deep):
                depth = k if deep == k else (f.index(inner) + deep > k).select(k - inner, deep)
                for column, columns in f.chunks(n, width):
                    source = b.at(inner, column)
                    f.outline(pack, panel, *source, depth, columns)
                    ahead = Lookahead(source.at(0, width), deep, width, math.ceil(rows / height))
                    for top, high in f.chunks(rows, height):
                        ahead.fetch(top // height)
                        tile = c.at(row + top, column).start
                        adds = False if deep == k else inner > 0
                        f.outline(_tile, *a.at(row + top, inner), panel, tile, n, high, columns, depth, adds)


class Lookahead:
    """Fetches the next panel a few lines with each tile, so that copying it does not wait for memory."""

    def __init__(self, panel: Matrix, deep: int, width: int, tiles: int):
        per_line = LINE // panel.start.dtype.itemsize
        if panel.across == 1:
            self.steps, self.along, self.beside = deep, panel.down, range(0, width, per_line)
        else:
            self.steps, self.along, self.beside = width, panel.across, range(0, deep, per_line)
        self.start, self.each = panel.start, math.ceil(self.steps / tiles) if tiles > 3 else 0

    def fetch(self, tile: Index) -> None:
        for step in self.start.f.range(self.each):
            start = self.start + (tile * self.each + step) * self.along
            for offset in self.beside:
                (start + offset).prefetch(level=2)


def pack(f: Function, panel: Pointer, source: Pointer, down: int, across: int, depth: Index, columns: int) -> None:
    """Copies `columns` of the source, padded to a whole number of vectors."""
    lanes = host().lanes(panel.dtype)
    width = math.ceil(columns / lanes) * lanes
    done = 0
    if down == 1 and across != 1:
        done = depth - depth % 4
        for first, count in f.chunks(columns, lanes):
            for row in f.range(0, done, 4):
                for i, vector in enumerate(transposed(source + (row + first * across), across, count)):
                    panel[(row + i) * width + first] = vector
    for row in f.range(done, depth):
        for first, count in f.chunks(columns, width if across == 1 else lanes):
            vector = (source + (row * down + first * across)).load(count, across)
            panel[row * width + first] = vector.resize(math.ceil(count / lanes) * lanes)


def transposed(source: Pointer, stride: int, count: int) -> list[Value]:
    """The 4 numbers at each of `count` places, as 4 whole vectors. Shuffles within groups of 4 lanes are cheap."""
    block = [(source + min(j, count - 1) * stride).load(4) for j in range(host().lanes(source.dtype))]
    while len(block) > 4:
        block = [x.shuffle(range(2 * x.lanes), block[i + 4]) for i, x in enumerate(block) if i % 8 < 4]
    lanes = block[0].lanes
    if len(block) < 4:  # two doubles to a vector
        return [block[0].shuffle([i, lanes + i], block[1]) for i in range(4)]

    def mix(x: Value, y: Value, picks: tuple[int, ...]) -> Value:
        return x.shuffle([group + i % 4 + i // 4 * lanes for group in range(0, lanes, 4) for i in picks], y)

    a, b, c, d = block
    pairs = [(mix(a, b, picks), mix(c, d, picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(x, y, picks) for x, y in pairs for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _tile(
    f: Function,
    left: Pointer,
    down: int,
    across: int,
    panel: Pointer,
    result: Pointer,
    stride: int,
    rows: int,
    columns: int,
    depth: Index,
    adds: Value | bool,
) -> None:
    lanes = host().lanes(result.dtype)
    starts = range(0, columns, lanes)
    sums = {(i, j): f.variable(literal(f, 0, result.dtype, lanes)) for i in range(rows) for j in starts}
    for i in range(rows):
        for j in range(0, columns, LINE // result.dtype.itemsize):
            (result + (i * stride + j)).prefetch(write=True)
    for k in f.range(depth):
        right = {j: (panel + k * (len(starts) * lanes) + j).load(lanes) for j in starts}
        for i in range(rows):
            number = (left + k * across)[i * down].splat(lanes)
            for j in starts:
                sums[i, j].set(number.intrinsic("fmuladd", right[j], sums[i, j].get()))
    if isinstance(adds, Value):
        with f.when(adds):
            for (i, j), total in sums.items():
                total.set(total.get() + (result + (i * stride + j)).load(min(lanes, columns - j)).resize(lanes))
    for (i, j), total in sums.items():
        result[i * stride + j] = total.get().resize(min(lanes, columns - j))
