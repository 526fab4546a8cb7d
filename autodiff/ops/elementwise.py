"""Primitives that act on each element by itself. They broadcast and promote their operands as NumPy does."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.ops.base import CONSTANT, Cotangent, Op, Type, as_array, as_tensor, refuse_type
from autodiff.ops.shape import align, broadcast, unbroadcast
from autodiff.tensor import Array, Shape, Tensor


def cast(x: Array, dtype: Any) -> Array:
    if type(x) is not Tensor:
        if isinstance(x, (int, float)):
            return np.asarray(x, dtype)
        if type(x := as_array(x)) is not Tensor:
            return x.astype(dtype, copy=False)
    if x.dtype == dtype:
        return x
    if np.dtype(dtype).kind not in "fiub":
        raise refuse_type(np.empty(0, dtype))
    return Cast(np.dtype(dtype).name)(x)


def _narrow(mask: Array, shape: Shape) -> Array:
    """Which elements of an operand of `shape` were broadcast to somewhere inside `mask`."""
    added = mask.ndim - len(shape)
    axes = tuple(
        axis for axis, size in enumerate(mask.shape) if size != 1 and (axis < added or shape[axis - added] == 1)
    )
    mask = mask.any(axes, keepdims=True) if axes else mask
    return mask.reshape(mask.shape[added:]) if added > 0 else mask


class Elementwise(Op):
    def result_dtype(self, *operands: Array) -> np.dtype:
        return operands[-1].dtype

    def partial(self, position: int, cotangent: Array, result: Array, *operands: Array) -> Array | None:
        """The cotangent times the derivative by one operand, in the shape of the result."""
        return cotangent

    def in_force(self, position: int, result: Array, *operands: Array) -> Array:
        """Where the result depends on one operand. For primitives that `select`."""
        raise NotImplementedError

    def infer(self, *operands: Array) -> Type:
        shapes = {operand.shape for operand in operands}
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes), self.result_dtype(*operands)

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Array:
        rank = max(x.ndim - has for x, has in zip(operands, batched, strict=True))
        return self(*(align(x, rank) if has else x for x, has in zip(operands, batched, strict=True)))

    def vjp(self, position: int, cotangent: Array, result: Array, *operands: Array) -> Array | None:
        partial = self.partial(position, cotangent, result, *operands)
        return None if partial is None else unbroadcast(partial, operands[position].shape)

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, *operands: Array) -> Cotangent:
        partial, shape = self.partial(position, cotangent, result, *operands), operands[position].shape
        if partial is None:
            return None, None
        if self.selects:
            mask = mask & self.in_force(position, result, *operands)
        return unbroadcast(np.where(mask, partial, 0), shape), _narrow(mask, shape)


def _share(cotangent: Array, wins: Array, ties: Array) -> Array:
    return np.where(wins, cotangent, np.where(ties, cotangent * 0.5, 0))


def _power_by_base(ct: Array, result: Array, x: Array, y: Array) -> Array:
    if type(y) is not Tensor and not y.shape and y:
        return ct * (y * x ** (y.item() - 1))
    return ct * (y * x ** (y - 1 + ((y == 0) & (x == 0))))  # x ** 0 is flat, even at 0


def _power_by_exponent(ct: Array, result: Array, x: Array, y: Array) -> Array:
    return ct * (result * np.log(x + (x == 0)))  # and so is 0 ** y


def _over_length(x: Array, length: Array) -> Array:
    return x / (length + (length == 0))  # 0 at the origin


def _over_square(x: Array, length: Array) -> Array:
    return _over_length(_over_length(x, length), length)


# One rule per operand, from the cotangent, the result and the operands. A ufunc with none has no slope anywhere.
RULES: dict[np.ufunc, tuple[Callable[..., Array], ...]] = {
    np.add: (lambda ct, r, x, y: ct, lambda ct, r, x, y: ct),
    np.subtract: (lambda ct, r, x, y: ct, lambda ct, r, x, y: -ct),
    np.multiply: (lambda ct, r, x, y: ct * y, lambda ct, r, x, y: ct * x),
    np.divide: (lambda ct, r, x, y: ct / y, lambda ct, r, x, y: -(ct / y) * r),
    np.remainder: (lambda ct, r, x, y: ct, lambda ct, r, x, y: -ct * (x // y)),
    np.power: (_power_by_base, _power_by_exponent),
    np.maximum: (lambda ct, r, x, y: _share(ct, x > y, x == y), lambda ct, r, x, y: _share(ct, y > x, x == y)),
    np.minimum: (lambda ct, r, x, y: _share(ct, x < y, x == y), lambda ct, r, x, y: _share(ct, y < x, x == y)),
    np.negative: (lambda ct, r, x: -ct,),
    np.absolute: (lambda ct, r, x: ct * np.sign(x),),
    np.sqrt: (lambda ct, r, x: ct * 0.5 / r,),
    np.exp: (lambda ct, r, x: ct * r,),
    np.expm1: (lambda ct, r, x: ct * np.exp(x),),
    np.log: (lambda ct, r, x: ct / x,),
    np.log1p: (lambda ct, r, x: ct / (1 + x),),
    np.tanh: (lambda ct, r, x: ct * (1 - r * r),),
    np.sin: (lambda ct, r, x: ct * np.cos(x),),
    np.cos: (lambda ct, r, x: -ct * np.sin(x),),
    np.cbrt: (lambda ct, r, x: ct / (3 * r * r),),
    np.arcsinh: (lambda ct, r, x: ct / np.hypot(x, 1),),
    np.hypot: (lambda ct, r, x, y: ct * _over_length(x, r), lambda ct, r, x, y: ct * _over_length(y, r)),
    np.arctan2: (
        lambda ct, r, y, x: ct * _over_square(x, np.hypot(x, y)),
        lambda ct, r, y, x: -ct * _over_square(y, np.hypot(x, y)),
    ),
    **dict.fromkeys((np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide), ()),
    **dict.fromkeys((np.less, np.less_equal, np.equal, np.not_equal), ()),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift), ()),
}


STEEP = {"sqrt", "cbrt", "log", "log1p", "exp", "expm1", "power", "divide"}


@functools.cache
def _loop_dtypes(ufunc: np.ufunc, *kinds: Any) -> tuple[np.dtype, ...]:
    if all(kind is int for kind in kinds):  # NumPy would compare them as objects
        kinds = (np.dtype(int),) * len(kinds)
    return ufunc.resolve_dtypes((*kinds, None))


def _kind(x: Array) -> Any:
    """What decides promotion: a Python number takes on the dtype of the arrays around it."""
    kind = type(x)
    if kind is Tensor:
        return (float if x.dtype.kind == "f" else int) if x.weak else x.dtype
    return kind if kind is float or kind is int else as_array(x).dtype


def _operand(x: Array, dtype: np.dtype) -> Tensor:
    if type(x) is Tensor and x.dtype is dtype:
        return x
    if type(x) is float or type(x) is int:
        return Tensor(CONSTANT, (), (), dtype, np.asarray(x, dtype))
    return as_tensor(cast(x, dtype))


@dataclass(frozen=True)
class Ufunc(Elementwise):
    """One of the NumPy functions in `RULES`."""

    function: str

    @property
    def name(self) -> str:
        return self.function

    @functools.cached_property
    def ufunc(self) -> np.ufunc:
        return UFUNCS[self.function]

    @functools.cached_property
    def selects(self) -> bool:
        return self.function in ("maximum", "minimum")

    def is_steep(self, node: Tensor) -> bool:
        return self.function in STEEP and (self.function != "divide" or node.operands[1].op is not CONSTANT)

    def in_force(self, position: int, result: Array, *operands: Array) -> Array:
        return operands[position] == result

    def __call__(self, *operands: Array) -> Array:
        if Tensor not in map(type, operands):
            return self.ufunc(*operands)
        dtypes = _loop_dtypes(self.ufunc, *map(_kind, operands))
        nodes = tuple(map(_operand, operands, dtypes))
        first, last = nodes[0].value, nodes[-1].value
        if first is None or last is None:
            return Tensor(self, nodes, *self.infer(*nodes))
        value = self.ufunc(first, last) if len(nodes) == 2 else self.ufunc(first)
        return Tensor(self, nodes, value.shape, value.dtype, value)

    def result_dtype(self, *operands: Array) -> np.dtype:
        return _loop_dtypes(self.ufunc, *(operand.dtype for operand in operands))[-1]

    def evaluate(self, *operands: Array) -> Array:
        return self.ufunc(*operands)

    def partial(self, position: int, cotangent: Array, result: Array, *operands: Array) -> Array | None:
        rules = RULES[self.ufunc]
        return rules[position](cotangent, result, *operands) if rules else None

    def backward(
        self, positions: Sequence[int], cotangent: Array, mask: Array | None, result: Array, operands: Sequence[Array]
    ) -> list[Cotangent]:
        """Most nodes of an uncompiled gradient come this way, so it saves them some calls."""
        if mask is None and (rules := RULES[self.ufunc]):
            if self.ufunc is np.multiply and operands[0] is operands[1]:
                return [(cotangent * operands[0], None)] * len(positions)
            return [(unbroadcast(rules[i](cotangent, result, *operands), operands[i].shape), None) for i in positions]
        return super().backward(positions, cotangent, mask, result, operands)


UFUNCS = {ufunc.__name__: ufunc for ufunc in RULES}


@dataclass(frozen=True)
class Where(Elementwise):
    """Its branches have one dtype. The one not taken gets a mask along with its cotangent."""

    def evaluate(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def backward(
        self, positions: Sequence[int], cotangent: Array, mask: Array | None, result: Array, operands: Sequence[Array]
    ) -> list[Cotangent]:
        taken = [operands[0] if position == 1 else ~operands[0] for position in positions]
        masks = taken if mask is None else [mask & branch for branch in taken]
        return [self.masked_vjp(p, cotangent, m, result, *operands) for p, m in zip(positions, masks, strict=True)]


@dataclass(frozen=True)
class Cast(Elementwise):
    dtype: str

    def result_dtype(self, x: Array) -> np.dtype:
        return np.dtype(self.dtype)

    def evaluate(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return cast(cotangent, x.dtype)


@dataclass(frozen=True)
class Copy(Elementwise):
    """The same values as a node of their own: a variable to differentiate by, or a buffer to lay out anew."""

    def evaluate(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class Barrier(Elementwise):
    """The same values, which `simplify` does not see through: what is computed from them is computed again."""

    def evaluate(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class StopGradient(Elementwise):
    def evaluate(self, x: Array) -> Array:
        return x

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> None:
        return None


@dataclass(frozen=True)
class Relu(Elementwise):
    """Unlike `maximum(x, 0)` it has slope 0 at 0, so its backward pass needs only its result."""

    selects = True

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def expand(self, x: Array) -> Array:
        return np.where(x <= 0, 0, x)

    def in_force(self, position: int, result: Array, x: Array) -> Array:
        return result > 0

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return np.where(result > 0, cotangent, 0)


@dataclass(frozen=True)
class Softplus(Elementwise):
    """log(1 + exp(x)). Composed from stable parts, it would have kinks at 0 that spoil its derivatives there."""

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))

    def expand(self, x: Array) -> Array:
        return np.where(x < 0, 0, x) + np.log1p(np.exp(np.where(x < 0, x, -x)))

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return cotangent * Sigmoid()(x)


def _gap(x: Array, y: Array) -> Array:
    """`x - y`, but 0 between equal infinities."""
    return np.where((x == y) & np.isinf(x), 0, x - y)


@dataclass(frozen=True)
class Logaddexp(Elementwise):
    """Of operands of one dtype. Composed from stable parts, it would have a kink where they are equal."""

    def evaluate(self, x: Array, y: Array) -> Array:
        return np.logaddexp(x, y)

    def expand(self, x: Array, y: Array) -> Array:
        gap, first = _gap(x, y), x >= y
        return np.where(first, x, y) + np.log1p(np.exp(np.where(first, -gap, gap)))

    def partial(self, position: int, cotangent: Array, result: Array, x: Array, y: Array) -> Array:
        return cotangent * Sigmoid()(_gap(y, x) if position else _gap(x, y))


@dataclass(frozen=True)
class Sigmoid(Elementwise):
    def evaluate(self, x: Array) -> Array:
        small = np.exp(-abs(x))
        return np.where(x < 0, small, 1) / (1 + small)

    def expand(self, x: Array) -> Array:
        small = np.exp(np.where(x < 0, x, -x))
        return np.where(x < 0, small, 1) / (1 + small)

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return cotangent * (result * (1 - result))


@dataclass(frozen=True)
class CheckIndex(Elementwise):
    """Indices into an axis of `size`, with the negative ones counted from its end. Any other is an IndexError."""

    size: int

    def evaluate(self, index: Array) -> Array:
        if not index.size or 0 <= np.minimum.reduce(index, None) <= np.maximum.reduce(index, None) < self.size:
            return index
        outside = (index < -self.size) | (index >= self.size)
        if outside.any():
            raise IndexError(f"index {np.extract(outside, index)[0]} is out of bounds for an axis of size {self.size}")
        return np.where(index < 0, index + self.size, index)


def zeros(shape: Shape, dtype: np.dtype) -> Array:
    """Zeros that take no memory."""
    return broadcast(np.zeros((), dtype), shape)
