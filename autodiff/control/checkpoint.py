"""Trading time for memory: a function whose intermediate values are computed again on the way back."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.control.body import batch_body, close, pull, split_static, types_of
from autodiff.graph import Graph, trace
from autodiff.ops.base import Cotangent, Type
from autodiff.ops.elementwise import Barrier
from autodiff.ops.packed import Packed, Parts, Results
from autodiff.tensor import Array, serials
from autodiff.transforms.expand import inline


@dataclass(frozen=True)
class Checkpoint(Packed):
    body: Graph

    def types(self, *operands: Array) -> list[Type]:
        return types_of(self.body.outputs)

    def evaluate(self, *operands: Array) -> Results:
        return Results(self.body.replay(operands))

    def inline(self, *operands: Array) -> Results:
        return Results(inline(self.body).replay(operands))

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Results:
        return Checkpoint(batch_body(self.body, size, batched)).apply(*operands)

    def backward(
        self, positions: Sequence[int], parts: Parts, mask: None, result: Any, operands: Sequence[Array]
    ) -> list[Cotangent]:
        return list(pull(self.body, [Barrier()(x) for x in operands], positions, parts).values())


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, keeping only its arguments for the backward pass."""

    @functools.wraps(function, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        leaves, restore = split_static((args, kwargs))
        since = next(serials)

        def flat(*leaves: Array) -> Any:
            args, kwargs = restore(leaves)
            return function(*args, **kwargs)

        graph = trace(flat, *leaves)
        (body,), captured = close([graph], since)
        return graph.results.unflatten(Checkpoint(body).apply(*leaves, *captured))

    return checkpointed
