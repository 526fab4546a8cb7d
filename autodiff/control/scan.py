"""A loop that stays one in a graph, however many steps it takes."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.control.body import batch_body, close, pull, types_of, unreached
from autodiff.graph import Graph, between, describe, trace
from autodiff.ops.base import Cotangent, Type, as_array, placeholder, with_batch
from autodiff.ops.elementwise import cast, zeros
from autodiff.ops.packed import Packed, Parts, Pick, Results
from autodiff.ops.shape import align, broadcast
from autodiff.tensor import Array, Tensor, is_weak
from autodiff.transforms.differentiate import own


@dataclass(frozen=True)
class Scan(Packed):
    """Runs `body` `length` times. Its operands and the body's inputs are `carried` values, `scanned` arrays of
    which each step gets a row, and values that all steps share. The body returns the next carried values and a row
    of each further result. With `remembers`, the last of those are the carried values that the step began with.
    """

    body: Graph
    carried: int
    scanned: int
    length: int
    reverse: bool
    remembers: bool = False

    def split(self, operands: Sequence[Array]) -> tuple[Sequence[Array], ...]:
        shared = self.carried + self.scanned
        return operands[: self.carried], operands[self.carried : shared], operands[shared:]

    def remembering(self) -> "Scan":
        body = trace(lambda leaves: [*self.body.replay(leaves), *leaves[: self.carried]], self.body.inputs)
        return dataclasses.replace(self, body=body, remembers=True)

    def types(self, *operands: Array) -> list[Type]:
        return [((self.length,) * (i >= self.carried) + y.shape, y.dtype) for i, y in enumerate(self.body.outputs)]

    def _run(self, operands: Sequence[Array], stacks: Sequence[Any]) -> Sequence[Array]:
        carry, xs, shared = self.split(operands)
        for step in range(self.length)[:: -1 if self.reverse else 1]:
            outputs = self.body.replay([*carry, *(x[step] for x in xs), *shared])
            carry = outputs[: self.carried]
            for stack, row in zip(stacks, outputs[self.carried :], strict=True):
                stack[step] = row
        return carry

    def evaluate(self, *operands: Array) -> Results:
        stacks = [np.empty(*kind) for kind in self.types()[self.carried :]]
        return Results([*map(own, self._run(operands, stacks)), *stacks])

    def expand(self, *operands: Array) -> Results:
        kinds = self.types()[self.carried :]
        stacks: list[list[Any]] = [[None] * self.length for _ in kinds]
        carry = self._run(operands, stacks)
        return Results(
            [*carry, *(np.stack(rows) if rows else zeros(*kind) for rows, kind in zip(stacks, kinds, strict=True))]
        )

    def batch(self, size: int, batched: Sequence[bool], *operands: Array) -> Results:
        (carry, xs, shared), (in_carry, in_xs, _) = self.split(operands), self.split(batched)
        body = batch_body(self.body, size, [True] * self.carried + list(batched[self.carried :]))
        xs = [np.swapaxes(x, 0, 1) if has else x for x, has in zip(xs, in_xs, strict=True)]
        results = dataclasses.replace(self, body=body).apply(*with_batch(size, in_carry, carry), *xs, *shared)
        return Results([*results[: self.carried], *(np.swapaxes(y, 0, 1) for y in results[self.carried :])])

    def _active(self, positions: Sequence[int]) -> list[int]:
        """`positions`, and the carried values that come to depend on those."""
        active = set(positions)
        while True:
            inputs = [self.body.inputs[i] for i in active]
            reached = {*inputs, *between(inputs, self.body.outputs)[0]}
            more = {i for i, y in enumerate(self.body.outputs[: self.carried]) if y in reached and y.dtype.kind == "f"}
            if more <= active:
                return sorted(active)
            active |= more

    def _history(self, result: Any, operands: Sequence[Array]) -> list[Array]:
        if not self.remembers:
            return self.remembering()._history(self.remembering()(*operands), operands)
        kinds = list(enumerate(self.types()))
        return [Pick(i, shape, dtype.name)(result) for i, (shape, dtype) in kinds[len(kinds) - self.carried :]]

    def backward(
        self, positions: Sequence[int], parts: Parts, mask: None, result: Any, operands: Sequence[Array]
    ) -> list[Cotangent]:
        """A loop the other way, which carries the cotangents of the carried values and sums those of the shared."""
        active = self._active(positions)
        _, xs, shared = self.split(operands)
        rows = {i: (y, m if m is None else broadcast(m, y.shape)) for i, (y, m) in parts.items() if i >= self.carried}
        state = {i: parts.get(i) or unreached(operands[i]) for i in active if i < self.carried}
        sums = {i: (unreached(operands[i])[0], None) for i in active if i >= self.carried + self.scanned}

        def step(both: Any, row: Any) -> Any:
            (state, sums), (carry, xs, seeds) = both, row
            found = pull(self.body, [*carry, *xs, *shared], active, state | seeds)
            sums = {i: (x + found[i][0], found[i][1] if m is None else m | found[i][1]) for i, (x, m) in sums.items()}
            return ({i: found[i] for i in state}, sums), {
                i: found[i] for i in found if i not in state and i not in sums
            }

        def masked(new: Any, like: Any, blank: Array) -> Any:
            """Gives each cotangent a mask that is large enough for those of both."""
            fitted = {}
            for i, (x, m) in new.items():
                shapes = [mask.shape for mask in (m, like[i][1]) if mask is not None]
                fitted[i] = x, broadcast(blank if m is None else m, np.broadcast_shapes(*shapes)) if shapes else None
            return fitted

        def fitted_step(both: Any, row: Any) -> Any:
            (state, sums), found = step(both, row)
            return (masked(state, both[0], np.True_), masked(sums, both[1], np.True_)), found

        scanned = self._history(result, operands), list(xs), rows
        while True:  # until the masks that a step passes on have the shapes of those it was given
            graph = trace(fitted_step, (state, sums), tree.map_leaves(_row, scanned))
            (after, summed), _ = graph.results.unflatten(graph.outputs)
            if types_of(tree.flatten((after, summed))[0]) == types_of(tree.flatten((state, sums))[0]):
                break
            state, sums = masked(state, after, np.True_), masked(sums, summed, np.False_)
        (state, sums), found = _loop(graph, (state, sums), scanned, self.length, not self.reverse, remember=False)
        stacked = {i: (x, m if m is None else align(m, x.ndim - 1)) for i, (x, m) in found.items()}
        return [(state | sums | stacked)[i] for i in positions]


def _row(x: Array) -> Tensor:
    return placeholder(x.shape[1:], x.dtype)


def _loop(step: Graph, init: Any, xs: Any, length: int, reverse: bool, remember: bool) -> Any:
    (body,), captured = close([step])
    carry, scanned = tree.flatten(init)[0], tree.flatten(xs)[0]
    op, operands = Scan(body, len(carry), len(scanned), length, reverse), [*carry, *scanned, *captured]
    op = op.remembering() if remember and Tensor in map(type, operands) else op
    return step.results.unflatten(op.apply(*operands)[: len(body.outputs)])


def scan(
    function: Callable[[Any, Any], Any], init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> Any:
    """Runs `carry, y = function(carry, x)` for each row `x` of `xs`. Returns the last carry and the stacked `y`s."""
    xs = tree.map_leaves(as_array, xs)
    lengths = {x.shape[0] if x.shape else None for x in tree.flatten(xs)[0]} | ({length} - {None})
    if len(lengths) != 1 or None in lengths:
        raise ValueError(f"scan needs arrays of one length or a `length`, not {lengths or 'neither'}")
    (before, structure), row = tree.flatten(init), tree.map_leaves(_row, xs)

    def step(carry: Any, x: Any) -> Any:
        result = function(carry, x)
        if not isinstance(result, tuple | list) or len(result) != 2 or tree.flatten(result[0])[1] != structure:
            raise TypeError(f"the function of scan must return (carry, y), with a carry like {structure}")
        after = zip(tree.flatten(result[0])[0], before, strict=True)
        carried = [cast(y, x.dtype) if is_weak(y) and not is_weak(x) else y for y, x in after]
        return structure.unflatten(carried), result[1]

    graph = trace(step, init, row)
    if any(map(is_weak, before)):  # a Python number takes the dtype that a step gives it
        before = [
            cast(x, y.dtype).astype(y.dtype) if is_weak(x) else x for x, y in zip(before, graph.outputs, strict=False)
        ]
        graph = trace(step, structure.unflatten(before), row)
    for x, y in zip(before, graph.outputs, strict=False):
        if types_of([x]) != types_of([y]):
            raise TypeError(f"a step of scan turns a carry of {describe(x)} into {describe(y)}")
    return _loop(graph, structure.unflatten(before), xs, lengths.pop(), reverse, remember=True)  # type: ignore[arg-type]
