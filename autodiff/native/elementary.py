"""exp, log, sin and their relatives on whole vectors, to a few units in the last place."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from autodiff.native.values import Value, maximum, minimum

LN2_HIGH, LN2_LOW = 0.693359375, -2.121944400546905827679e-4  # the first times any exponent is exact
HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)  # in parts of 33, 33 and 53 bits
MAX_ANGLE = 1e6  # up to here, the first two parts times the count of quarter turns are exact


def from_libm(name: str, *operands: Value) -> Value:
    f, dtype, lanes = operands[0].f, operands[0].dtype, operands[0].lanes
    slots = [f.stack(dtype, lanes) for _ in operands]
    for slot, x in zip(slots, operands, strict=True):
        slot.store(x)
    for lane in f.range(lanes):
        numbers = [slot[lane] for slot in slots]
        slots[0][lane] = f.call(name + "f" * (dtype.itemsize == 4), *numbers, returns=numbers[0])
    return slots[0].load(lanes)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.intrinsic("fmuladd", coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = total.intrinsic("fmuladd", x, coefficient)
    return total


def _bits(x: Value) -> Value:
    return x.view(f"i{x.dtype.itemsize}")


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """q, a and b, such that exp(x) = (1 + q) a b. Two powers of 2 reach where one would overflow or be denormal."""
    info = np.finfo(x.dtype)
    x = minimum(maximum(x, math.log(info.smallest_subnormal) - 1), math.log(info.max) + 1)
    magic = 1.5 * 2.0**info.nmant  # adding it rounds to a whole number, and leaves that in the low bits
    rounded = x.intrinsic("fmuladd", 1 / math.log(2), magic)
    n = rounded - magic
    r = n.intrinsic("fmuladd", -LN2_LOW, n.intrinsic("fmuladd", -LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if info.bits == 32 else 14)])
    exponent = _bits(rounded) - int(x.dtype.type(magic).view(f"i{x.dtype.itemsize}"))
    half = exponent >> 1
    a, b = (((e + (info.maxexp - 1)) << info.nmant).view(x.dtype) for e in (half, exponent - half))
    return series.intrinsic("fmuladd", r * r, r), a, b


def exp(x: Value) -> Value:
    q, a, b = _reduce(x)
    return q.intrinsic("fmuladd", a, a) * b


def expm1(x: Value) -> Value:
    q, a, b = _reduce(x)
    scale = a * b
    return (x > 40).select(q.intrinsic("fmuladd", a, a) * b, q.intrinsic("fmuladd", scale, scale - 1))


def tanh(x: Value) -> Value:
    q, a, b = _reduce(minimum(x.intrinsic("fabs") * 2, 40))
    scale = a * b
    e = q.intrinsic("fmuladd", scale, scale - 1)
    return (e / (e + 2)).intrinsic("copysign", x)


def log(x: Value) -> Value:
    """With x = m 2^e and m near 1, log m is twice the series for atanh((m - 1) / (m + 1))."""
    info = np.finfo(x.dtype)
    tiny = x < float(info.smallest_normal)
    bits = _bits(tiny.select(x * 2.0**64, x))
    exponent = (bits - int(x.dtype.type(math.sqrt(0.5)).view(bits.dtype))) >> info.nmant
    m = (bits - (exponent << info.nmant)).view(x.dtype)
    e = exponent.astype(np.int32).astype(x.dtype)
    e = tiny.select(e - 64, e)
    s = (m - 1) / (m + 1)
    square = s * s
    series = _polynomial(square, [2 / k for k in range(3, 11 if info.bits == 32 else 23, 2)])
    small = series.intrinsic("fmuladd", square * s, e * LN2_LOW)
    result = e.intrinsic("fmuladd", LN2_HIGH, s.intrinsic("fmuladd", 2, small))
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    u = x + 1
    lost = (x - (u - 1)) / u  # in rounding u
    return log(u) + (lost == lost).select(lost, 0)


def _wave(name: str, shift: int, x: Value) -> Value:
    """The sine of `x` plus `shift` quarter turns."""
    r, magic = x.astype(np.float64), 1.5 * 2.0**52
    rounded = r.intrinsic("fmuladd", 2 / math.pi, magic)
    turns = rounded - magic
    for part in HALF_PI:
        r = turns.intrinsic("fmuladd", -part, r)
    r, quarter = r.astype(x.dtype), _bits(rounded).astype(f"i{x.dtype.itemsize}") + shift
    terms, square = range(5 if x.dtype.itemsize == 4 else 9), r * r
    cosine, ratio = (_polynomial(square, [(-1) ** k / math.factorial(2 * k + odd) for k in terms]) for odd in (0, 1))
    value = (quarter & 1 == 0).select(r * ratio, cosine)
    result, far = x.f.variable((quarter & 2 == 0).select(value, -value)), x.intrinsic("fabs") > MAX_ANGLE
    with x.f.when(far.fold(operator.or_, False)):
        result.set(far.select(from_libm(name, x), result.get()))
    return result.get()


sin, cos = functools.partial(_wave, "sin", 0), functools.partial(_wave, "cos", 1)
