"""What a primitive is, and the nodes that a graph starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodiff.algebra import LEAF_TYPES
from autodiff.capture import frozen
from autodiff.errors import TraceError
from autodiff.proxy import Proxy
from autodiff.tensor import Array, Shape, Tensor, is_weak

OBJECT = np.dtype(object)  # of a node that holds several results, or a registered leaf type
Type = tuple[Shape, np.dtype]
Cotangent = tuple[Array, Array | None]  # a value, and a mask that is False where no taken branch depends on it


class Op:
    """A primitive. Subclasses are frozen dataclasses, whose fields are the operation's static attributes.

    Calling one computes with NumPy, unless an operand is a Tensor: then it adds a node. Rules are written
    with such calls, so the same rule gives numbers for numbers and a graph for a graph.
    """

    is_view: ClassVar[bool] = False  # in NumPy, its result shares the memory of its operand
    selects: Any = False  # its result may leave out some of the operands' elements

    def is_steep(self, node: Tensor) -> bool:
        """Whether the derivative can be infinite for finite operands."""
        return False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def __call__(self, *operands: Array) -> Array:
        for operand in operands:
            if type(operand) is Tensor:
                return self.record(tuple(map(as_tensor, operands)))
        return self.evaluate(*operands)

    def record(self, operands: tuple[Tensor, ...]) -> Tensor:
        for operand in operands:
            if operand.value is None:
                return Tensor(self, operands, *self.infer(*operands))
        value = self.evaluate(*[operand.value for operand in operands])
        return Tensor(self, operands, value.shape, value.dtype, value)

    def infer(self, *operands: Any) -> Type:
        """The result's shape and dtype."""
        raise NotImplementedError

    def evaluate(self, *operands: Any) -> Any:
        """What the operation means, in NumPy."""
        raise NotImplementedError

    def inline(self, *operands: Any) -> Any:
        """The result, without what matters only to differentiation."""
        return self(*operands)

    def expand(self, *operands: Any) -> Any:
        """The result from more elementary operations, where there are any."""
        return self(*operands)

    def batch(self, size: int, batched: Sequence[bool], *operands: Any) -> Array:
        """The results for `size` samples on a new first axis, which the `batched` operands already have."""
        raise NotImplementedError

    def vjp(self, position: int, cotangent: Array, result: Array, *operands: Any) -> Array | None:
        """The cotangent of the operand at `position`; None where it is zero everywhere."""
        raise NotImplementedError

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, *operands: Any) -> Cotangent:
        """As `vjp`, but the results outside `mask` contribute nothing, even where their derivative is NaN."""
        reached = np.any(mask)
        found = self.vjp(position, cotangent, result, *operands)
        return (None, None) if found is None else (np.where(reached, found, 0), reached)

    def backward(
        self, positions: Sequence[int], cotangent: Array, mask: Array | None, result: Array, operands: Sequence[Array]
    ) -> list[Cotangent]:
        """The cotangents of several operands. For primitives whose operands' rules share their work."""
        if mask is None:
            return [(self.vjp(position, cotangent, result, *operands), None) for position in positions]
        return [self.masked_vjp(position, cotangent, mask, result, *operands) for position in positions]


class Routing(Op):
    """A primitive that only moves, repeats or adds up elements. A mask goes back the way that a cotangent does."""

    def masked_vjp(self, position: int, cotangent: Array, mask: Array, result: Array, *operands: Any) -> Cotangent:
        live = np.broadcast_to(mask.astype(cotangent.dtype), cotangent.shape)
        return self.vjp(position, cotangent, result, *operands), self.vjp(position, live, result, *operands) != 0


@dataclass(frozen=True)
class Input(Op):
    """Stands for an argument of the function being traced."""


@dataclass(frozen=True)
class Constant(Op):
    """Holds an array that the function used but did not compute from its arguments."""


INPUT, CONSTANT = Input(), Constant()


def placeholder(shape: Shape, dtype: Any) -> Tensor:
    """An array of which only the shape and dtype are known."""
    return Tensor(INPUT, (), tuple(shape), np.dtype(dtype))


def _holds_traced(x: Any) -> bool:
    return any(map(_holds_traced, x)) if isinstance(x, list | tuple) else isinstance(x, Tensor)


def as_array(x: Array) -> Array:
    """`x` as something with a shape and a dtype. Lists may hold traced values."""
    if isinstance(x, (Tensor, np.ndarray, np.generic)):
        return x
    if not _holds_traced(x):
        return np.asarray(x)
    dtype = np.result_type(*map(promotes_as, items := [item if is_weak(item) else as_array(item) for item in x]))
    return np.stack([item.astype(dtype) if type(item) is Tensor else np.asarray(item, dtype) for item in items])


def promotes_as(x: Array) -> Any:
    """What stands for `x` in `np.result_type`."""
    if type(x) is Tensor and x.weak:
        return 0.0 if x.dtype.kind == "f" else 0
    return x if type(x) in (int, float) else as_array(x).dtype


def refuse_type(x: Any) -> TraceError:
    kind = getattr(x, "dtype", type(x).__name__)
    return TraceError(f"only real numbers can be traced, not {kind}: close over the value, or see ad.register")


def as_tensor(x: Array) -> Tensor:
    if type(x) is Tensor:
        return x
    if type(x) is Proxy:
        return x._node
    if type(x) in LEAF_TYPES:
        return Tensor(CONSTANT, (), (), OBJECT, x)
    value = np.asarray(x)
    if value.dtype.kind not in "fiub":
        raise refuse_type(x)
    if not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    return Tensor(
        CONSTANT, (), value.shape, value.dtype, value if isinstance(x, (float, int, np.generic)) else frozen(value)
    )


def with_batch(size: int, batched: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """The operands of a batching rule, all with the batch axis."""
    return [x if has else np.broadcast_to(x, (size, *x.shape)) for x, has in zip(operands, batched, strict=True)]
