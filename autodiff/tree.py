"""Nests of arrays: tuples, lists, dicts, named tuples and dataclasses, with nothing declared."""

import builtins
import contextlib
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import optree

NAMESPACE = "autodiff"
Structure = optree.PyTreeSpec


_leaf_types: set[type] = set()


def _forget(cls: type) -> None:
    with contextlib.suppress(ValueError):  # only a dataclass that was met before is known
        optree.unregister_pytree_node(cls, namespace=NAMESPACE)


def register_leaf(cls: type) -> None:
    if issubclass(cls, tuple):
        raise TypeError("a named tuple is always a container: make the leaf type a class or a dataclass")
    _leaf_types.add(cls)
    _forget(cls)


def register_container(cls: type, take_apart: Callable[[Any], Any], rebuild: Callable[[Any, Any], Any]) -> None:
    def flatten_one(instance: Any) -> tuple[Any, Any, Any]:
        children, static = take_apart(instance)
        names = tuple(children) if isinstance(children, dict) else None
        return list(children.values() if names is not None else children), (static, names), names

    def unflatten_one(details: Any, children: Iterable[Any]) -> Any:
        static, names = details
        return rebuild(static, tuple(children) if names is None else dict(zip(names, children, strict=True)))

    _forget(cls)
    with contextlib.suppress(ValueError):  # another thread got there first
        optree.register_pytree_node(cls, flatten_one, unflatten_one, namespace=NAMESPACE)


def is_static(value: Any) -> bool:
    """Whether a value is plainly no number: it is then part of the structure around it."""
    return isinstance(value, str | enum.Enum | type | np.dtype | np.ufunc | functools.partial) or inspect.isroutine(
        value
    )


def _register_dataclass(cls: type) -> None:
    fields = dataclasses.fields(cls)

    def take_apart(instance: Any) -> tuple[dict[str, Any], Any]:
        values = {field.name: getattr(instance, field.name) for field in fields}
        static = [field.name for field in fields if field.metadata.get("static") or is_static(values[field.name])]
        return values, tuple((name, values.pop(name)) for name in static)

    def rebuild(static: Any, children: dict[str, Any]) -> Any:
        instance: Any = object.__new__(cls)  # __post_init__ may check or convert values, which here can be traced
        for name, value in (*static, *children.items()):
            object.__setattr__(instance, name, value)
        return instance

    register_container(cls, take_apart, rebuild)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, and the structure whose `unflatten` puts them back."""
    while True:
        leaves, structure = optree.tree_flatten(tree, namespace=NAMESPACE)
        unknown = [cls for cls in set(builtins.map(type, leaves)) - _leaf_types if hasattr(cls, "__dataclass_fields__")]
        if not unknown:
            return leaves, structure
        for cls in unknown:
            _register_dataclass(cls)


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`function` of each leaf, and of the leaves in the same place in `others`."""
    leaves, structure = flatten(tree)
    return structure.unflatten(builtins.map(function, leaves, *builtins.map(structure.flatten_up_to, others)))


map = map_leaves  # as JAX calls it


def leaves(tree: Any) -> list[Any]:
    """The leaves in order; a dict's are sorted by key."""
    return flatten(tree)[0]


def paths(structure: Structure) -> list[tuple[Any, ...]]:
    """The keys, indices and field names that lead to each leaf."""
    return [tuple(getattr(step, "field", step.entry) for step in path) for path in structure.accessors()]


def named_leaves(tree: Any) -> Iterator[tuple[str, Any]]:
    """Each leaf with its dotted path, such as `layers.0.bias`."""
    leaves, structure = flatten(tree)
    return zip((".".join(builtins.map(str, path)) for path in paths(structure)), leaves, strict=True)


@dataclasses.dataclass(frozen=True)
class Static:
    """Makes a hashable value part of the structure."""

    value: Any


register_container(Static, lambda x: ((), (type(x.value), x.value)), lambda details, _: Static(details[1]))


def thaw(tree: Any) -> Any:
    """The tree with each `Static` replaced by its value."""
    leaves, structure = optree.tree_flatten(tree, lambda x: type(x) is Static, namespace=NAMESPACE)
    return structure.unflatten(x.value if type(x) is Static else x for x in leaves)
