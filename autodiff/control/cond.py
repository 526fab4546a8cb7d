"""A conditional that stays one in a graph, and runs only the branch taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.control.body import batch_body, close, pull, split_static, types_of
from autodiff.graph import Graph, describe, trace
from autodiff.numpy_api.arithmetic import promote
from autodiff.ops.base import Cotangent, Type
from autodiff.ops.elementwise import cast
from autodiff.ops.packed import Packed, Parts, Results
from autodiff.ops.shape import align, broadcast
from autodiff.tensor import Array, Tensor, serials


@dataclass(frozen=True)
class Cond(Packed):
    """Its operands are the predicate, and then the inputs of both branches."""

    if_true: Graph
    if_false: Graph

    def types(self, *operands: Array) -> list[Type]:
        return types_of(self.if_true.outputs)

    def evaluate(self, predicate: Array, *operands: Array) -> Results:
        return Results((self.if_true if predicate else self.if_false).replay(operands))

    def expand(self, predicate: Array, *operands: Array) -> Results:
        pairs = zip(self.if_true.replay(operands), self.if_false.replay(operands), strict=True)
        return Results(np.where(predicate, x, y) for x, y in pairs)

    def batch(self, size: int, batched: Sequence[bool], predicate: Array, *operands: Array) -> Results:
        if_true, if_false = (batch_body(body, size, batched[1:]) for body in (self.if_true, self.if_false))
        if not batched[0]:
            return Cond(if_true, if_false).apply(predicate, *operands)
        pairs = zip(if_true.replay(operands), if_false.replay(operands), strict=True)
        return Results(np.where(align(predicate, x.ndim - 1), x, y) for x, y in pairs)

    def backward(
        self, positions: Sequence[int], parts: Parts, mask: None, result: Any, operands: Sequence[Array]
    ) -> list[Cotangent]:
        def either(body: Graph) -> Callable[..., Any]:
            return lambda operands, parts: _masked(pull(body, operands, [i - 1 for i in positions], parts))

        return _branch(operands[0], [either(self.if_true), either(self.if_false)], (list(operands[1:]), dict(parts)))


def _masked(found: dict[int, Cotangent]) -> list[Cotangent]:
    """Both branches must return the same types, so every cotangent gets a whole mask."""
    return [(x, broadcast(np.True_ if mask is None else mask, x.shape)) for x, mask in found.values()]


def _branch(predicate: Array, functions: Sequence[Callable[..., Any]], operands: Any) -> Any:
    known = predicate.value if type(predicate) is Tensor else predicate
    if known is not None:
        return functions[0 if known else 1](*operands)
    leaves, restore = split_static(operands)
    since = next(serials)
    examples: list[list[Array]] = []

    def record(function: Callable[..., Any]) -> Graph:
        def flat(*leaves: Array) -> Any:
            result = function(*restore(leaves))
            examples.append(tree.flatten(result)[0])
            return result

        return trace(flat, *leaves)

    graphs = [record(function) for function in functions]
    if graphs[0].results != graphs[1].results:
        raise TypeError(f"the branches of cond return {graphs[0].results} and {graphs[1].results}")
    dtypes = [promote(x, y)[0].dtype for x, y in zip(*examples, strict=True)]
    for x, y in zip(graphs[0].outputs, graphs[1].outputs, strict=True):
        if x.shape != y.shape:
            raise TypeError(f"the branches of cond return {describe(x)} and {describe(y)}")
    bodies, captured = close(
        [trace(lambda *xs, g=g: list(map(cast, g.replay(xs), dtypes)), *leaves) for g in graphs], since
    )
    return graphs[0].results.unflatten(Cond(*bodies).apply(predicate, *leaves, *captured))


def cond(predicate: Array, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if predicate else if_false(*operands)`, for a predicate that may not be known yet.

    Where `vmap` maps the predicate, both branches run.
    """
    predicate = cast(predicate, bool)
    if predicate.shape:
        raise TypeError(f"cond needs one truth value, not {describe(predicate)}: use np.where")
    return _branch(predicate, [if_true, if_false], operands)
