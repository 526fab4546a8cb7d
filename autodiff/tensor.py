"""A traced value: one immutable node of a graph, which NumPy code can use like an array."""

from __future__ import annotations

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from autodiff.errors import TraceError

if TYPE_CHECKING:
    from autodiff.ops.base import Op

Shape = tuple[int, ...]
Array = Any  # a Tensor, a NumPy array or a number: rules and transformations take all alike

serials = itertools.count()


@functools.cache
def _implementation(function: Callable[..., Any], method: str = "__call__") -> Callable[..., Any]:
    from autodiff.numpy_api import implementation  # its functions build Tensors, so it imports this module

    return implementation(function, method)


def _apply(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], method: str = "__call__") -> Any:
    if kwargs.pop("out", None) is not None:
        raise TraceError("a traced value cannot be written into an array: write `a = a + b`, not `a += b` or `out=a`")
    try:
        return _implementation(function, method)(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:  # the call itself failed
            reason = str(error).rpartition("() ")[2]
            raise TraceError(f"np.{function.__name__} cannot be traced with these arguments: it {reason}") from None
        raise


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _apply(function, args, kwargs)


def is_weak(x: Array) -> bool:
    """Whether `x` is a Python number, or stands for one. It then takes on the dtype of the arrays around it."""
    return x.weak if type(x) is Tensor else type(x) in (int, float)


def _is_setting(x: Tensor, other: Any) -> bool:
    """As in `rate == "auto"` for a Python number. Data that is compared with text would never match, unnoticed."""
    if isinstance(other, str) and not x.weak:
        raise TraceError(f"a traced value is a number, so it never equals {other!r}; a category or label is its index")
    return other is None or isinstance(other, str)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Tensor, *other: Any) -> Any:
        result = _implementation(ufunc)(*other, self) if reflected else _implementation(ufunc)(self, *other)
        if self.weak and all(map(is_weak, other)):
            result.weak = result.dtype.kind != "b"
        return result

    return apply


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    plain = _operator(ufunc)

    def in_place(self: Tensor, other: Any) -> Any:
        result = plain(self, other)
        if not self.shape:  # NumPy's scalars are not changed in place either
            return result
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TraceError(f"{result!r} does not fit in {self!r}: write `a = a + b`, not `a += b`")
        result = result.astype(self.dtype)
        Overwritten.mark(self)
        return result

    return plain, _operator(ufunc, reflected=True), in_place


class Tensor:
    """The result of `op` on `operands`. `value` is that result where it is known, else None.

    A node is always younger than its operands, so sorting by `serial` orders a graph.
    """

    __slots__ = ("dtype", "op", "operands", "serial", "shape", "value", "weak")

    def __init__(self, op: Op, operands: tuple[Tensor, ...], shape: Shape, dtype: np.dtype, value: Any = None):
        self.op = op
        self.operands = operands
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.serial = next(serials)
        self.weak = False

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs:
            return _implementation(ufunc)(*args)
        return _apply(ufunc, args, kwargs, method)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return _apply(function, args, kwargs)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.greater_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __getitem__ = _method(np.ndarray.__getitem__)
    __hash__ = object.__hash__  # by identity, so that nodes can key a dict

    def __eq__(self, other: Any) -> Any:
        return False if _is_setting(self, other) else _implementation(np.equal)(self, other)

    def __ne__(self, other: Any) -> Any:
        return True if _is_setting(self, other) else _implementation(np.not_equal)(self, other)

    astype, copy, conj = _method(np.astype), _method(np.copy), _method(np.conjugate)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    take, repeat, diagonal, trace = _method(np.take), _method(np.repeat), _method(np.diagonal), _method(np.trace)
    clip, round, dot = _method(np.clip), _method(np.round), _method(np.dot)
    sum, prod, cumsum, cumprod = _method(np.sum), _method(np.prod), _method(np.cumsum), _method(np.cumprod)
    mean, var, std = _method(np.mean), _method(np.var), _method(np.std)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    nonzero = _method(np.nonzero)
    T, mT, real = property(_method(np.transpose)), property(_method(np.matrix_transpose)), property(_method(np.real))

    def reshape(self, *shape: Any, order: str = "C") -> Tensor:
        return _implementation(np.reshape)(self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self, order: str = "C") -> Tensor:
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Tensor:
        return _implementation(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def at(self) -> Any:
        from autodiff.numpy_api.updates import at

        return at(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __deepcopy__(self, memo: Any = None) -> Tensor:
        """Python's own copy of a variable would be another variable, and take the gradient with it."""
        copy = self.copy()
        copy.weak = self.weak
        return copy

    __copy__ = __deepcopy__

    def __round__(self, decimals: int = 0) -> Tensor:
        return self.round(decimals)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def _known(self, advice: str) -> Any:
        if self.value is None:
            raise TraceError(f"this value is not known while the function is traced: {advice}")
        return self.value

    def _without_gradient(self, advice: str) -> Any:
        """The value, where taking it out of the graph loses nothing."""
        if self.dtype.kind == "f" and self.op.name != "stopgradient":
            raise TraceError(advice)
        return self._known("for `array[index]` write `ad.at(array)[index].get()`, and join values with np.stack")

    def __bool__(self) -> bool:
        return bool(self._known("`if` and `while` cannot test it; use np.where or ad.cond"))

    def __int__(self) -> int:
        return int(self._known("for int(x) write x.astype(int)"))

    def __index__(self) -> int:
        return self._known("it cannot be a size or a range; use ad.scan, or make it a static argument").__index__()

    def __float__(self) -> float:
        return float(
            self._without_gradient("float() and the math module would lose the gradient; use NumPy's functions")
        )

    def item(self) -> Any:
        return self._without_gradient(".item() would lose the gradient; return the value with has_aux=True").item()

    def tolist(self) -> Any:
        return self._without_gradient(".tolist() would lose the gradient; use list(x)").tolist()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        advice = "a traced value cannot become a NumPy array: use it as it is, and for np.array([a, b]) write ad.array"
        return np.array(self._without_gradient(f"{advice}([a, b]) or np.stack([a, b])"), dtype)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError("a traced value cannot be changed in place: for `x[i] = y` write `x = ad.at(x)[i].set(y)`")

    def sort(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError("a traced value cannot be changed in place: write `x = np.sort(x)`")

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec and self.value is not None else repr(self)

    def __repr__(self) -> str:
        known = "" if self.value is None else f", {self.value}"
        return f"Tensor({self.op.name}, {self.dtype}{list(self.shape)}{known})"


class _Marks(threading.local):
    def __init__(self) -> None:
        self.nodes: list[Tensor] = []


class Overwritten(Tensor):
    """What a node turns into after `x += y`, while the user's function runs.

    NumPy would change the array under its other names too, and a graph cannot, so using those is an error.
    """

    __slots__ = ()
    marks = _Marks()

    @classmethod
    def mark(cls, node: Tensor) -> None:
        while type(node) is Tensor:
            source = node.operands[0] if node.op.is_view else None
            node.__class__ = cls
            cls.marks.nodes.append(node)
            if source is None:
                break
            node = source

    @classmethod
    def release(cls) -> None:
        """Makes them plain nodes again, before a graph is walked."""
        while cls.marks.nodes:
            cls.marks.nodes.pop().__class__ = Tensor

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError("this array was changed in place under another name: write `a = a + b` there, not `a += b`")

    __array__ = __array_ufunc__ = __array_function__ = refuse

    def __getattribute__(self, name: str) -> Any:
        return super().__getattribute__(name) if name.startswith("__") else Overwritten.refuse(self)
