"""Functions whose derivative the user writes."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff import algebra, tree
from autodiff.errors import TraceError
from autodiff.graph import Graph, describe, trace
from autodiff.ops.base import OBJECT, Cotangent, Type, as_array, as_tensor, with_batch
from autodiff.ops.elementwise import cast
from autodiff.ops.packed import Packed, Parts, Results
from autodiff.proxy import Proxy, face
from autodiff.tensor import Array, Tensor
from autodiff.transforms.batch import vmap
from autodiff.transforms.expand import inline, rebuild, with_bodies


def _unwrapped(x: Any) -> Any:
    return x.value if type(x) is Tensor and x.dtype == OBJECT else x


@dataclass(frozen=True)
class Custom(Packed):
    """Its operands are a function's `count` results, which it passes on, and then the function's arguments.

    `rule(cotangents, arguments)` gives the arguments' cotangents, so none goes back through the results.
    """

    rule: Callable[[list[Array], list[Array]], list[Array]]
    count: int

    def types(self, *operands: Array) -> list[Type]:
        return [((), OBJECT) if type(x) in algebra.LEAF_TYPES else (x.shape, x.dtype) for x in operands[: self.count]]

    def evaluate(self, *operands: Array) -> Results:
        return Results(operands[: self.count])

    inline = evaluate

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Results:
        rule = vmap(self.rule, (0, [0 if has else None for has in batched[self.count :]]))

        def batched_rule(cotangents: list[Array], arguments: list[Array]) -> list[Array]:
            found = zip(rule(cotangents, arguments), batched[self.count :], strict=True)
            return [x if has or x is None else x.sum(0) for x, has in found]

        results = with_batch(size, batched[: self.count], operands[: self.count])
        return Custom(batched_rule, self.count).apply(*results, *operands[self.count :])

    def backward(
        self, positions: Sequence[int], parts: Parts, mask: None, result: Any, operands: Sequence[Array]
    ) -> list[Cotangent]:
        operands = list(map(_unwrapped, operands))
        seeds = [parts[i][0] if i in parts else algebra.zero(operands[i]) for i in range(self.count)]
        found: list[Any] = [None] * self.count
        found += self.rule(seeds, operands[self.count :])
        masks = [mask for _, mask in parts.values()]
        if any(mask is None for mask in masks):
            return [(found[i], None) for i in positions]
        reached = functools.reduce(np.logical_or, map(np.any, masks))  # the rule says no more of what depends on what
        plain = [found[i] is None or type(found[i]) in algebra.LEAF_TYPES for i in positions]
        return [
            (found[i], None) if skip else (np.where(reached, found[i], 0), reached)
            for i, skip in zip(positions, plain, strict=True)
        ]


@dataclass(frozen=True)
class TracedRule:
    """A rule as data. It is for first derivatives: the custom rules of what it calls are left out."""

    graph: Graph
    gives: tuple[bool, ...]  # whether each argument has a cotangent

    @classmethod
    def of(cls, op: Custom, operands: Sequence[Tensor]) -> "TracedRule":
        found: list[Array] = []

        def rule(*values: Array) -> list[Array]:
            found.extend(op.rule(list(values[: op.count]), list(values[op.count :])))
            return [x for x in found if x is not None]

        graph = trace(rule, *operands)
        if graph.captured:
            raise TraceError("a custom_vjp rule uses a traced value from outside it: pass that as an argument")
        return cls(inline(graph), tuple(x is not None for x in found))

    def __call__(self, cotangents: list[Array], arguments: list[Array]) -> list[Array]:
        found = iter(self.graph.replay([*cotangents, *arguments]))
        return [next(found) if gives else None for gives in self.gives]


def with_traced_rules(graph: Graph) -> Graph:
    """The graph with the same gradient, and none of its author's Python."""

    def build(node: Tensor, *operands: Array) -> Array:
        op = with_bodies(node.op, with_traced_rules)
        if isinstance(op, Custom) and not isinstance(op.rule, TracedRule):
            op = Custom(TracedRule.of(op, node.operands), op.count)
        return op(*operands)

    return rebuild(graph, build) if any(isinstance(node.op, Packed) for node in graph.nodes) else graph


def _checked(cotangent: Any, argument: Any) -> Any:
    if cotangent is None or type(argument) in algebra.LEAF_TYPES:
        return cotangent
    if np.shape(cotangent) != argument.shape:
        raise TypeError(f"a custom rule gave {describe(as_array(cotangent))} for an argument of {describe(argument)}")
    return cast(cotangent, argument.dtype)


class custom_vjp:
    """Decorates a function, whose derivative `defvjp` then gives.

    The arguments at `nondiff_argnums` have no cotangent, and come first in the arguments of the backward rule.
    """

    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()):
        functools.update_wrapper(self, function, updated=())
        self.function, self.fixed = function, sorted(nondiff_argnums)
        self.rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` returns `(result, residuals)`; `backward(residuals, cotangent)`, one for each argument."""
        self.rules = forward, backward

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self.function, np.ufunc):  # the rules get every argument, by position
            bound = inspect.signature(self.function).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError("a custom_vjp function cannot have keyword-only arguments")
        leaves, structure = tree.flatten(args)
        traced = {i: as_tensor(leaf) for i, leaf in enumerate(leaves) if type(leaf) in (Tensor, Proxy)}
        if not traced:
            return self.function(*args)

        def restore(values: Sequence[Any]) -> Any:
            given = dict(zip(traced, values, strict=True))
            return structure.unflatten(given.get(i, leaf) for i, leaf in enumerate(leaves))

        nodes = list(traced.values())
        outputs, results = self._run(restore, nodes)

        def rule(cotangents: list[Array], arguments: list[Array]) -> list[Array]:
            found = self._pull(restore(arguments), results.unflatten(cotangents))
            return [_checked(found[i], x) for i, x in zip(traced, arguments, strict=True)]

        return results.unflatten(map(face, Custom(rule, len(outputs)).apply(*outputs, *nodes)))

    def _run(self, restore: Callable[..., Any], nodes: list[Tensor]) -> tuple[list[Any], tree.Structure]:
        """The function's flat results. It gets plain values where they are known, so it need not be traceable."""
        if all(node.value is not None for node in nodes):
            outputs, results = tree.flatten(
                self.function(*restore([x.value.item() if x.weak else x.value for x in nodes]))
            )
            closed = not any(type(y) in (Tensor, Proxy) for y in outputs)
        else:
            graph = trace(lambda *values: self.function(*restore(values)), *nodes)
            outputs, results, closed = graph.replay(nodes), graph.results, not graph.captured
        if not closed:
            raise TraceError("a custom_vjp function uses a traced value from outside it: pass that as an argument")
        return [y if type(y) in algebra.LEAF_TYPES else as_array(y) for y in outputs], results

    def _pull(self, args: tuple[Any, ...], cotangent: Any) -> list[Any]:
        """A cotangent or None for each leaf of the arguments."""
        if self.rules is None:
            raise TraceError(f"call {self.function.__name__}.defvjp(forward, backward) before differentiating it")
        forward, backward = self.rules
        given = backward(*(args[i] for i in self.fixed), forward(*args)[1], cotangent)
        if not isinstance(given, tuple | list) or len(given) != len(args) - len(self.fixed):
            raise TypeError(f"the backward rule of {self.function.__name__} must return a tuple, an entry per argument")
        each = iter(given)
        found: list[Any] = []
        for i, argument in enumerate(args):
            structure, part = tree.flatten(argument)[1], None if i in self.fixed else next(each)
            found += [None] * structure.num_leaves if part is None else structure.flatten_up_to(part)
        return found
