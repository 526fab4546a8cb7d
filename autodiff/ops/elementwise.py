"""Primitives that act on each element by itself. They broadcast and promote their operands as NumPy does."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.ops.base import Cotangent, Op, Type, as_array, as_tensor
from autodiff.ops.shape import align, broadcast, unbroadcast
from autodiff.tensor import Array, Shape, Tensor


def cast(x: Array, dtype: Any) -> Array:
    if type(x) is not Tensor:
        return np.asarray(x, dtype) if isinstance(x, int | float) else as_array(x).astype(dtype, copy=False)
    return x if x.dtype == dtype else Cast(np.dtype(dtype).name)(x)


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
        return unbroadcast(np.where(mask, partial, 0), shape), _narrow(mask, shape)


def _share(cotangent: Array, wins: Array, ties: Array) -> Array:
    return np.where(wins, cotangent, np.where(ties, cotangent * 0.5, 0))


def _power_by_base(ct: Array, result: Array, x: Array, y: Array) -> Array:
    return ct * (y * x ** np.where(y == 0, 1, y - 1))  # x ** 0 is flat, even at 0


def _power_by_exponent(ct: Array, result: Array, x: Array, y: Array) -> Array:
    return ct * (result * np.log(np.where(x == 0, 1, x)))  # and so is 0 ** y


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
    **dict.fromkeys((np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide), ()),
    **dict.fromkeys((np.less, np.less_equal, np.equal, np.not_equal), ()),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift), ()),
}


@functools.cache
def _loop_dtypes(ufunc: np.ufunc, *kinds: Any) -> tuple[np.dtype, ...]:
    return ufunc.resolve_dtypes((*kinds, None))


def _kind(x: Array) -> Any:
    """What decides promotion: a Python number takes on the dtype of the arrays around it."""
    return type(x) if type(x) in (int, float) else as_array(x).dtype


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

    def __call__(self, *operands: Array) -> Array:
        if Tensor not in map(type, operands):
            return self.ufunc(*operands)
        dtypes = _loop_dtypes(self.ufunc, *map(_kind, operands))
        return self.record(tuple(map(as_tensor, map(cast, operands, dtypes))))

    def result_dtype(self, *operands: Array) -> np.dtype:
        return _loop_dtypes(self.ufunc, *(operand.dtype for operand in operands))[-1]

    def evaluate(self, *operands: Array) -> Array:
        return self.ufunc(*operands)

    def partial(self, position: int, cotangent: Array, result: Array, *operands: Array) -> Array | None:
        rules = RULES[self.ufunc]
        return rules[position](cotangent, result, *operands) if rules else None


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
class StopGradient(Elementwise):
    def evaluate(self, x: Array) -> Array:
        return x

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> None:
        return None


@dataclass(frozen=True)
class Relu(Elementwise):
    """Unlike `maximum(x, 0)` it has slope 0 at 0, so its backward pass needs only its result."""

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return np.where(result > 0, cotangent, 0)


@dataclass(frozen=True)
class Softplus(Elementwise):
    """log(1 + exp(x)). Composed from stable parts, it would have kinks at 0 that spoil its derivatives there."""

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return cotangent * Sigmoid()(x)


@dataclass(frozen=True)
class Sigmoid(Elementwise):
    def evaluate(self, x: Array) -> Array:
        small = np.exp(-abs(x))
        return np.where(x < 0, small, 1) / (1 + small)

    def partial(self, position: int, cotangent: Array, result: Array, x: Array) -> Array:
        return cotangent * (result * (1 - result))


@dataclass(frozen=True)
class CheckIndex(Elementwise):
    """Indices into an axis of `size`, with the negative ones counted from its end. Any other is an IndexError."""

    size: int

    def evaluate(self, index: Array) -> Array:
        outside = (index < -self.size) | (index >= self.size)
        if outside.any():
            raise IndexError(f"index {np.extract(outside, index)[0]} is out of bounds for an axis of size {self.size}")
        return np.where(index < 0, index + self.size, index)


def zeros(shape: Shape, dtype: np.dtype) -> Array:
    """Zeros that take no memory."""
    return broadcast(np.zeros((), dtype), shape)
