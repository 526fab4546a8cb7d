"""A traced value of a registered leaf type, which only `custom_vjp` functions can look inside."""

import inspect
from typing import Any

from autodiff.errors import TraceError
from autodiff.tensor import Tensor


class Proxy:
    """Has the methods, properties and operators of the value's class, but none of its data."""

    __array_ufunc__ = None  # so that `array * proxy` comes here

    def __init__(self, node: Tensor):
        self._node = node

    def __getattr__(self, name: str) -> Any:
        cls = type(self._node.value)
        member = inspect.getattr_static(cls, name, None)
        if inspect.isfunction(member) or isinstance(member, property) or hasattr(member, "defvjp"):
            return member.__get__(self)
        if name.startswith("__array"):
            raise AttributeError(name)
        raise TraceError(f"{cls.__name__}.{name} would lose the gradient: use it inside an ad.custom_vjp function")


def _forward(name: str) -> None:
    setattr(Proxy, name, lambda self, *args: self.__getattr__(name)(*args))


for _operator in ("add", "sub", "mul", "truediv", "matmul", "pow"):
    _forward(f"__{_operator}__")
    _forward(f"__r{_operator}__")
for _operator in ("neg", "abs", "getitem", "call"):
    _forward(f"__{_operator}__")


def face(node: Tensor) -> Any:
    """What the user's code gets for a node."""
    return Proxy(node) if node.dtype.kind == "O" else node
