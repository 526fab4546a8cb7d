"""Registers and addresses of generated code. Python's operators on them emit LLVM instructions."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from autodiff.native.ir import Function

BOOL, BYTE, INDEX = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int64)
Index = Any  # a Value, or an int that is known when the code is generated


@functools.cache
def type_of(dtype: np.dtype, lanes: int = 1) -> str:
    floats = {4: "float", 8: "double"}
    scalar = floats[dtype.itemsize] if dtype.kind == "f" else "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def literal(f: Function, number: Any, dtype: Any, lanes: int = 1) -> Value:
    dtype = np.dtype(dtype)
    text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
    return Value(f, text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)


def _binary(floating: str, signed: str, unsigned: str = "") -> tuple[Callable[..., Value], Callable[..., Value]]:
    def apply(*pair: Any) -> Value:
        x, y = alike(*pair)
        instruction = {"f": floating, "i": signed}.get(x.dtype.kind, unsigned or signed)
        return x.emit(f"{instruction} {x}, {y.text}", BOOL if "cmp" in instruction else x.dtype)

    return apply, lambda self, other: apply(other, self)


class Value:
    """A number, or a vector of `lanes` of them. `//` and `%` round towards zero, as in C."""

    __slots__ = ("dtype", "f", "lanes", "text")

    def __init__(self, f: Function, text: str, dtype: np.dtype, lanes: int = 1):
        self.f, self.text, self.dtype, self.lanes = f, text, dtype, lanes

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("the value is not known until the generated code runs")

    def emit(self, instruction: str, dtype: np.dtype | None = None, lanes: int = 0) -> Value:
        return Value(self.f, self.f.assign(instruction), self.dtype if dtype is None else dtype, lanes or self.lanes)

    __add__, __radd__ = _binary("fadd", "add")
    __sub__, __rsub__ = _binary("fsub", "sub")
    __mul__, __rmul__ = _binary("fmul", "mul")
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _binary("fdiv", "sdiv", "udiv")
    __mod__, __rmod__ = _binary("frem", "srem", "urem")
    __and__, __rand__ = _binary("", "and")
    __or__, __ror__ = _binary("", "or")
    __xor__, __rxor__ = _binary("", "xor")
    __lshift__, __rlshift__ = _binary("", "shl")
    __rshift__, __rrshift__ = _binary("", "ashr", "lshr")
    __lt__, __gt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__, __ge__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __eq__ = _binary("fcmp oeq", "icmp eq")[0]  # type: ignore[assignment]
    __ne__ = _binary("fcmp une", "icmp ne")[0]  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return self.emit(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def select(self, chosen: Any, otherwise: Any) -> Value:
        x, y = alike(chosen, otherwise, condition=self)
        return x.emit(f"select {self}, {x}, {y}")

    def intrinsic(self, name: str, *others: Any) -> Value:
        """One of LLVM's functions whose operands and result have one type."""
        operands = alike(self, *others)
        return self.f.call(f"llvm.{name}.{_suffix(operands[0])}", *operands, returns=operands[0])

    def astype(self, dtype: Any) -> Value:
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target == BOOL:
            return self != 0
        sign, wider = "s" if source.kind == "i" else "u", target.itemsize > source.itemsize or source == BOOL
        if source.kind == "f" and target.kind != "f":  # frozen, because a NaN would make it undefined
            whole = self.emit(f"fptosi {self} to {type_of(INDEX, self.lanes)}", INDEX)
            return whole.emit(f"freeze {whole}").astype(target)
        if target.kind == "f":
            instruction = f"{sign}itofp" if source.kind != "f" else "fpext" if wider else "fptrunc"
        elif wider or target.itemsize < source.itemsize:
            instruction = "trunc" if not wider else "sext" if sign == "s" else "zext"
        else:
            return self.view(target)
        return self.emit(f"{instruction} {self} to {type_of(target, self.lanes)}", target)

    def view(self, dtype: Any) -> Value:
        """The same bits as another type."""
        return self.emit(f"bitcast {self} to {type_of(np.dtype(dtype), self.lanes)}", np.dtype(dtype))

    def splat(self, lanes: int) -> Value:
        return self if self.lanes == lanes else self.shuffle([0] * lanes)

    def shuffle(self, order: Sequence[int], other: Any = None) -> Value:
        """The lanes at `order`, where those of `other` are counted after this value's."""
        x, y = alike(self, self if other is None else other)
        kind = f"<{x.lanes} x {type_of(x.dtype)}>"
        first, second = (
            v.text if v.lanes > 1 else self.f.assign(f"insertelement {kind} poison, {v}, i32 0") for v in (x, y)
        )
        if len(order) == 1:
            vector, lane = (first, second)[order[0] // x.lanes], order[0] % x.lanes
            return self.emit(f"extractelement {kind} {vector}, i32 {lane}", lanes=1)
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        return self.emit(f"shufflevector {kind} {first}, {kind} {second}, {mask}", lanes=len(order))

    def resize(self, lanes: int, fill: Any = 0) -> Value:
        """The first lanes, or all of them and then `fill`."""
        return self if lanes == self.lanes else self.shuffle([min(i, self.lanes) for i in range(lanes)], fill)

    def fold(self, combine: Callable[[Value, Value], Value], identity: Any) -> Value:
        """All lanes combined, by halves."""
        x = self.resize(1 << (self.lanes - 1).bit_length(), identity)
        while x.lanes > 1:
            x = combine(x.shuffle(range(x.lanes // 2)), x.shuffle(range(x.lanes // 2, x.lanes)))
        return x


def _suffix(x: Value) -> str:
    return f"{f'v{x.lanes}' if x.lanes > 1 else ''}{'f' if x.dtype.kind == 'f' else 'i'}{8 * x.dtype.itemsize}"


def alike(*operands: Any, condition: Value | None = None) -> list[Value]:
    """The operands with one type: Python's numbers take the others' dtype, and scalars are repeated in each lane."""
    values = [x for x in operands if type(x) is Value]
    known = values if condition is None else [*values, condition]
    dtype, lanes = values[0].dtype if values else INDEX, max(x.lanes for x in known)
    return [x.splat(lanes) if type(x) is Value else literal(known[0].f, x, dtype, lanes) for x in operands]


def minimum(x: Any, y: Any) -> Any:
    """NaN if either is. Where `y` is a literal, this is one instruction."""
    if Value not in (type(x), type(y)):
        return min(x, y)
    x, y = alike(x, y)
    return (y != y).select(y, (y < x).select(y, x))


def maximum(x: Any, y: Any) -> Any:
    if Value not in (type(x), type(y)):
        return max(x, y)
    x, y = alike(x, y)
    return (y != y).select(y, (y > x).select(y, x))


class Pointer:
    """The address of elements of `dtype`."""

    __slots__ = ("dtype", "f", "text")
    type = "ptr"

    def __init__(self, f: Function, text: str, dtype: Any):
        self.f, self.text, self.dtype = f, text, np.dtype(dtype)

    def __str__(self) -> str:
        return f"ptr {self.text}"

    @property
    def _stored(self) -> np.dtype:
        return BYTE if self.dtype == BOOL else self.dtype

    def __add__(self, offset: Index) -> Pointer:
        if type(offset) is not Value and not offset:
            return self
        index = offset.astype(INDEX) if type(offset) is Value else f"i64 {offset}"
        element = f"[{self.dtype.itemsize} x i8]"
        return Pointer(self.f, self.f.assign(f"getelementptr {element}, {self}, {index}"), self.dtype)

    def __getitem__(self, index: Index) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Index, value: Any) -> None:
        (self + index).store(value)

    def to(self, dtype: Any) -> Pointer:
        return Pointer(self.f, self.text, dtype)

    def address(self) -> Value:
        return Value(self.f, self.f.assign(f"ptrtoint {self} to i64"), INDEX)

    def follow(self, dtype: Any = BYTE) -> Pointer:
        """The pointer that is stored here."""
        return Pointer(self.f, self.f.assign(f"load ptr, {self}"), dtype)

    def load(self, lanes: int = 1, stride: int = 1) -> Value:
        if lanes > 1 and stride == 0:
            return self.load().splat(lanes)
        if lanes > 1 and stride != 1:
            vector = literal(self.f, 0, self.dtype, lanes)
            for lane in range(lanes):
                vector = vector.emit(f"insertelement {vector}, {self[lane * stride]}, i32 {lane}")
            return vector
        text = self.f.assign(f"load {type_of(self._stored, lanes)}, {self}, align 1")
        return Value(self.f, text, self._stored, lanes).astype(self.dtype)

    def store(self, value: Any, stride: int = 1) -> None:
        if type(value) is Pointer:
            self.f.do(f"store {value}, {self}")
        elif type(value) is not Value:
            self.store(literal(self.f, value, self.dtype))
        elif value.lanes > 1 and stride != 1:
            for lane in range(value.lanes):
                self[lane * stride] = value.shuffle([lane])
        else:
            self.f.do(f"store {value.astype(self.dtype).astype(self._stored)}, {self}, align 1")

    def prefetch(self, write: bool = False, level: int = 1) -> None:
        """Starts to bring the line into the cache of that level. Any address is safe."""
        hints = [literal(self.f, number, np.int32) for number in (write, 4 - level, 1)]
        self.f.call("llvm.prefetch.p0", self, *hints)

    def clear(self, count: Index) -> None:
        self.f.call("llvm.memset.p0.i64", self, *self._bulk(literal(self.f, 0, BYTE), count))

    def copy_from(self, source: Pointer, count: Index) -> None:
        self.f.call("llvm.memcpy.p0.p0.i64", self, *self._bulk(source, count))

    def _bulk(self, source: Any, count: Index) -> tuple[Any, ...]:
        return source, count * self.dtype.itemsize, literal(self.f, False, BOOL)

    def acquire(self) -> Value:
        """Loads, and sees all that the thread which released this value had written."""
        kind = type_of(self.dtype)
        return Value(self.f, self.f.assign(f"load atomic {kind}, {self} acquire, align 8"), self.dtype)

    def release(self, value: Any) -> None:
        value = value if type(value) is Value else literal(self.f, value, self.dtype)
        self.f.do(f"store atomic {value}, {self} release, align 8")

    def atomic(self, operation: str, value: Any) -> Value:
        """Applies `add`, `xchg`, `max`, ... in one step, and returns what was there."""
        value = value if type(value) is Value else literal(self.f, value, self.dtype)
        return value.emit(f"atomicrmw {operation} {self}, {value} seq_cst")
