"""Nests of arrays: tuples, lists, dicts, named tuples and dataclasses, with nothing declared."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import optree

NAMESPACE = "autodiff"
Structure = optree.PyTreeSpec


def _register_dataclass(cls: type) -> None:
    names = tuple(field.name for field in dataclasses.fields(cls))

    def rebuild(_: Any, values: Iterable[Any]) -> Any:
        instance: Any = object.__new__(cls)  # __post_init__ may check or convert values, which here can be traced
        for name, value in zip(names, values, strict=True):
            object.__setattr__(instance, name, value)
        return instance

    def take_apart(instance: Any) -> tuple[list[Any], None, tuple[str, ...]]:
        return [getattr(instance, name) for name in names], None, names

    with contextlib.suppress(ValueError):  # another thread got there first
        optree.register_pytree_node(cls, take_apart, rebuild, namespace=NAMESPACE)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    while True:
        leaves, structure = optree.tree_flatten(tree, namespace=NAMESPACE)
        unknown = [cls for cls in set(map(type, leaves)) if dataclasses.is_dataclass(cls)]
        if not unknown:
            return leaves, structure
        for cls in unknown:
            _register_dataclass(cls)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten(map(function, leaves))


def named_leaves(tree: Any) -> Iterator[tuple[str, Any]]:
    """Each leaf with its dotted path, such as `layers.0.bias`."""
    leaves, structure = flatten(tree)
    return zip((".".join(map(str, path)) for path in structure.paths()), leaves, strict=True)
