"""The code for each elementwise primitive, with NumPy's meaning."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from autodiff.native import elementary
from autodiff.native.values import INDEX, Pointer, Value, literal, maximum, minimum
from autodiff.ops.elementwise import Cast, CheckIndex, Copy, Ufunc, Where
from autodiff.tensor import Tensor

Rule = Callable[..., Value]
LARGE_BYTES = 256 << 10


def _intrinsic(name: str) -> Rule:
    return lambda x, *others: x.intrinsic(name, *others)


def _from_libm(name: str) -> Rule:
    return functools.partial(elementary.from_libm, name)


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x))


def _divide(x: Value, y: Value) -> tuple[Value, Value]:
    """Rounds down. NumPy's quotient and remainder by 0 are 0; the CPU would trap there and on MIN / -1."""
    negates = y == -1 if x.dtype.kind == "i" else literal(x.f, False, bool, x.lanes)
    safe = ((y == 0) | negates).select(1, y)
    quotient, rest = negates.select(-x, x // safe), x % safe
    down = (rest != 0) & ((rest < 0) ^ (y < 0))
    return (y == 0).select(0, down.select(quotient - 1, quotient)), down.select(rest + y, rest)


def _remainder(x: Value, y: Value) -> Value:
    rest = elementary.from_libm("fmod", x, y)
    return ((rest != 0) & ((rest < 0) ^ (y < 0))).select(rest + y, rest.intrinsic("copysign", y))


def _shift(shift: Rule, beyond: Rule) -> Rule:
    return lambda x, y: (y.view(f"u{y.dtype.itemsize}") < 8 * y.dtype.itemsize).select(shift(x, y), beyond(x))


_ORDER: dict[str, Rule] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "maximum": maximum,
    "minimum": minimum,
}
_RING: dict[str, Rule] = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_SIGNS: dict[str, Rule] = {"negative": operator.neg, "sign": _sign}
_BITS: dict[str, Rule] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}
_INTEGERS: dict[str, Rule] = {
    "absolute": lambda x: (x < 0).select(-x, x),
    "floor_divide": lambda x, y: _divide(x, y)[0],
    "remainder": lambda x, y: _divide(x, y)[1],
    "left_shift": _shift(operator.lshift, lambda x: x & 0),
    "right_shift": _shift(operator.rshift, lambda x: -(x < 0).astype(x.dtype)),
}
_FLOATS: dict[str, Rule] = {
    "divide": operator.truediv,
    "remainder": _remainder,
    "absolute": _intrinsic("fabs"),
    "power": _from_libm("pow"),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "rint", "trunc")},
    "arctan2": _from_libm("atan2"),
    "arcsinh": _from_libm("asinh"),
    **{name: _from_libm(name) for name in ("hypot", "cbrt")},
    **{name: getattr(elementary, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos")},
}
# By the kind of the operands, then by the name of the ufunc.
UFUNCS: dict[str, dict[str, Rule]] = {
    "b": _ORDER | _BITS | {"add": operator.or_, "multiply": operator.and_},
    **dict.fromkeys("iu", _ORDER | _RING | _SIGNS | _BITS | _INTEGERS),
    "f": _ORDER | _RING | _SIGNS | _FLOATS,
}
_CHEAP = {*_ORDER, *_RING, *_SIGNS, *_BITS, "absolute", "left_shift", "right_shift", "where", "cast", "copy"}


def is_native(dtype: np.dtype) -> bool:
    return dtype.kind in "biu" or dtype in (np.float32, np.float64)


def has_code(node: Tensor) -> bool:
    if isinstance(node.op, Ufunc):
        kinds = {x.dtype.kind for x in node.operands}
        return len(kinds) == 1 and node.op.function in UFUNCS[kinds.pop()]
    return isinstance(node.op, Where | Cast | Copy | CheckIndex)


def is_cheap(node: Tensor) -> bool:
    """Whether it takes about one instruction."""
    return node.op.name in _CHEAP


def is_repeatable(node: Tensor) -> bool:
    """Whether computing it again takes less time than storing and loading it."""
    return node.nbytes >= LARGE_BYTES and is_cheap(node) and is_native(node.dtype) and has_code(node)


def check_index(index: Value, size: int, fault: Pointer) -> Value:
    """Counts negative indices from the end. One out of bounds becomes 0, and is recorded for the caller to raise."""
    outside = (index < -size) | (index >= size)
    with index.f.when(outside.fold(operator.or_, False)):
        lowest = np.iinfo(index.dtype).min
        fault[0], fault[1], fault[2] = 1, outside.select(index, lowest).fold(maximum, lowest).astype(INDEX), size
    return outside.select(0, (index < 0).select(index + size, index))


def compute(node: Tensor, operands: list[Value], fault: Pointer) -> Value:
    match node.op:
        case Ufunc(function):
            return UFUNCS[operands[0].dtype.kind][function](*operands)
        case Where():
            return operands[0].select(*operands[1:])
        case CheckIndex(size):
            return check_index(operands[0], size, fault)
    return operands[0].astype(node.dtype)
