"""NumPy's ufuncs as ONNX operations."""

from collections.abc import Callable

import numpy as np

from trainer.export.writer import Value, Writer

DIRECT = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sin": "Sin",
    "cos": "Cos",
    "sign": "Sign",
    "floor": "Floor",
    "ceil": "Ceil",
    "rint": "Round",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "invert": "BitwiseNot",
}
ON_BOOLS = {
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "And"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "Or"),
    **dict.fromkeys(("bitwise_xor", "not_equal"), "Xor"),
    "invert": "Not",
    "equal": "Equal",
}


def _log1p(w: Writer, dtype: np.dtype, x: Value) -> Value:
    """The logarithm of the rounded sum, plus its slope times what the rounding lost."""
    total = w.op("Add", x, dtype.type(1))
    lost = w.op("Div", w.op("Sub", x, w.op("Sub", total, dtype.type(1))), total)
    return w.op("Add", w.op("Log", total), w.op("Where", w.op("IsNaN", lost), dtype.type(0), lost))


def _expm1(w: Writer, dtype: np.dtype, x: Value) -> Value:
    """tanh(x / 2) (exp(x) + 1), which does not cancel near 0."""
    half = w.op("Tanh", w.op("Mul", x, dtype.type(0.5)))
    return w.op("Mul", half, w.op("Add", w.op("Exp", x), dtype.type(1)))


def _floor_divide(w: Writer, dtype: np.dtype, x: Value, y: Value) -> Value:
    quotient = w.op("Div", w.op("Sub", x, _remainder(w, dtype, x, y)), y)
    return w.op("Round", quotient) if dtype.kind == "f" else quotient


def _remainder(w: Writer, dtype: np.dtype, x: Value, y: Value) -> Value:
    if dtype.kind != "f":
        return w.op("Mod", x, y)
    rest = w.op("Mod", x, y, fmod=1)  # has the sign of x, where NumPy's has that of y
    opposed = w.op("Less", w.op("Mul", rest, w.op("Sign", y)), dtype.type(0))
    return w.op("Where", opposed, w.op("Add", rest, y), rest)


def sigmoid(w: Writer, dtype: np.dtype, x: Value) -> Value:
    """ONNX Runtime's own Sigmoid loses the digits of small results."""
    return w.op("Reciprocal", w.op("Add", w.op("Exp", w.op("Neg", x)), dtype.type(1)))


def _softplus(w: Writer, dtype: np.dtype, x: Value) -> Value:
    return w.op("Add", w.op("Relu", x), _log1p(w, dtype, w.op("Exp", w.op("Neg", w.op("Abs", x)))))


def _in_float32(w: Writer, dtype: np.dtype, kind: str, x: Value) -> Value:
    """ONNX Runtime has the rarer functions for float32 alone."""
    return w.cast(w.op(kind, w.cast(x, np.float32)), dtype)


def _arctan2(w: Writer, dtype: np.dtype, y: Value, x: Value) -> Value:
    zero, half_turn = dtype.type(0), dtype.type(np.pi)
    angle = w.op("Where", w.op("Equal", y, zero), zero, _in_float32(w, dtype, "Atan", w.op("Div", y, x)))
    turn = w.op("Where", w.op("Less", y, zero), -half_turn, half_turn)
    return w.op("Where", w.op("Less", x, zero), w.op("Add", angle, turn), angle)


COMPOSED: dict[str, Callable[..., Value]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "arctan2": _arctan2,
    "arcsinh": lambda w, dtype, x: _in_float32(w, dtype, "Asinh", x),
    "hypot": lambda w, dtype, x, y: w.op("Sqrt", w.op("Add", w.op("Mul", x, x), w.op("Mul", y, y))),
    "cbrt": lambda w, dtype, x: w.op("Mul", w.op("Sign", x), w.op("Pow", w.op("Abs", x), dtype.type(1 / 3))),
    "sigmoid": sigmoid,
    "softplus": _softplus,
    "relu": lambda w, dtype, x: w.op("Relu", x) if dtype.kind == "f" else w.op("Max", x, dtype.type(0)),
    "not_equal": lambda w, dtype, x, y: w.op("Not", w.op("Equal", x, y)),
    "trunc": lambda w, dtype, x: w.op("Mul", w.op("Sign", x), w.op("Floor", w.op("Abs", x))),
    "where": lambda w, dtype, *operands: w.op("Where", *operands),
    **dict.fromkeys(("copy", "stopgradient", "barrier"), lambda w, dtype, x: x),
}


def elementwise(w: Writer, name: str, dtype: np.dtype, *operands: Value) -> Value | None:
    """The primitive `name` on operands of `dtype`; None if ONNX has no form of it."""
    if dtype.kind == "b" and name == "where":
        condition, x, y = operands
        return w.op("Or", w.op("And", condition, x), w.op("And", w.op("Not", condition), y))
    if dtype.kind == "b":
        return w.op(ON_BOOLS[name], *operands) if name in ON_BOOLS else None
    if name in DIRECT:
        return w.op(DIRECT[name], *operands)
    return COMPOSED[name](w, dtype, *operands) if name in COMPOSED else None
