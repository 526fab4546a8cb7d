"""A traced value: one immutable node of a graph, which NumPy code can use like an array."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.errors import TraceError

if TYPE_CHECKING:
    from autodiff.ops.base import Op

Shape = tuple[int, ...]
Array = Any  # a Tensor, a NumPy array or a number: rules and transformations take all alike

_serials = itertools.count()


@functools.cache
def _implementation(function: Callable[..., Any]) -> Callable[..., Any]:
    from autodiff.numpy_api import implementation  # its functions build Tensors, so it imports this module

    return implementation(function)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _implementation(function)(*args, **kwargs)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(ufunc), lambda self, other: _implementation(ufunc)(other, self)


class Tensor:
    """The result of `op` on `operands`. `value` is that result where it is known, else None.

    A node is always younger than its operands, so sorting by `serial` orders a graph.
    """

    __slots__ = ("dtype", "op", "operands", "serial", "shape", "value")

    def __init__(self, op: Op, operands: tuple[Tensor, ...], shape: Shape, dtype: np.dtype, value: Any = None):
        self.op = op
        self.operands = operands
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.serial = next(_serials)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            raise TraceError(f"write np.{ufunc.__name__}(...) with no keyword arguments, and use its result")
        return _implementation(ufunc)(*args)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return _implementation(function)(*args, **kwargs)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __abs__, __invert__ = _method(np.negative), _method(np.absolute), _method(np.invert)
    __getitem__ = _method(np.ndarray.__getitem__)
    __hash__ = object.__hash__  # by identity, so that nodes can key a dict

    astype = _method(np.astype)
    ravel, flatten, squeeze = _method(np.ravel), _method(np.ravel), _method(np.squeeze)
    swapaxes, clip, dot = _method(np.swapaxes), _method(np.clip), _method(np.dot)
    sum, mean, var, std = _method(np.sum), _method(np.mean), _method(np.var), _method(np.std)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    T = property(_method(np.transpose))

    def reshape(self, *shape: Any) -> Tensor:
        return _implementation(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        return _implementation(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        if self.value is None:
            raise TraceError("`if` and `while` cannot test a value that is not known yet; use np.where")
        return bool(self.value)

    def __float__(self) -> float:
        raise TraceError("float() and the math module would lose the gradient; use NumPy's functions")

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TraceError("a traced value cannot become a NumPy array; join values with np.stack")

    def __repr__(self) -> str:
        return f"Tensor({self.op.name}, {self.dtype}{list(self.shape)})"
