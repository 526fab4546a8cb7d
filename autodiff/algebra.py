"""What backpropagation needs of a type: a zero to start from, `add` for fan-out, and a one to seed it."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autodiff import tree


class Algebra(NamedTuple):
    zero: Callable[[Any], Any]
    add: Callable[[Any, Any], Any]
    one: Callable[[Any], Any]


def _filled(number: int) -> Callable[[Any], Any]:
    return lambda x: np.full(x.shape, number, x.dtype) if _is_array(x) else type(x)(number)


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape") and not isinstance(x, np.generic)


NUMBERS = Algebra(_filled(0), operator.add, _filled(1))
LEAF_TYPES: dict[type, Algebra] = {}


def register(
    cls: type,
    *,
    flatten: Callable[[Any], tuple[Any, Any]] | None = None,
    unflatten: Callable[[Any, Any], Any] | None = None,
    zero: Callable[[Any], Any] | None = None,
    add: Callable[[Any, Any], Any] | None = None,
    one: Callable[[Any], Any] | None = None,
) -> type:
    """Declares a container or a leaf type.

    A container has `flatten(x) -> (children, static)`, where the children are a sequence or a dict by name,
    and `unflatten(static, children)`. A leaf has `zero(x)`, `add(x, y)` and `one(x)`.
    """
    if flatten and unflatten and not (zero or add or one):
        tree.register_container(cls, flatten, unflatten)
    elif zero and add and one and not (flatten or unflatten):
        tree.register_leaf(cls)
        LEAF_TYPES[cls] = Algebra(zero, add, one)
    else:
        raise TypeError("register takes either flatten and unflatten, or zero, add and one")
    return cls


def _algebra(leaf: Any) -> Algebra:
    return LEAF_TYPES.get(type(leaf), NUMBERS)


def zero(x: Any) -> Any:
    """The gradient, by `x`, of what does not depend on it."""
    return tree.map_leaves(lambda leaf: _algebra(leaf).zero(leaf), x)


def one(x: Any) -> Any:
    """The gradient of the identity at `x`."""
    return tree.map_leaves(lambda leaf: _algebra(leaf).one(leaf), x)


def add(x: Any, y: Any) -> Any:
    """The sum of two values of one structure, leaf by leaf."""
    return tree.map_leaves(lambda a, b: _algebra(a).add(a, b), x, y)
