"""Reverse-mode differentiation. On numbers it gives numbers; inside a trace it adds the derivative's nodes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import algebra, tree
from autodiff.capture import Scope
from autodiff.errors import TraceError
from autodiff.graph import Graph, between, describe, run_traced, trace
from autodiff.ops.base import as_tensor
from autodiff.ops.elementwise import Copy, StopGradient, cast, zeros
from autodiff.proxy import Proxy, face
from autodiff.tensor import Array, Tensor, is_weak
from autodiff.transforms.backward import backpropagate

Argnums = int | Sequence[int]
COPY = Copy()


def variable(leaf: Array) -> Tensor:
    """A node of its own for `leaf`, so that its uses here are told from its uses elsewhere."""
    if type(leaf) is Proxy:
        raise TraceError("a registered leaf type has first derivatives only; register it as a container for more")
    source = as_tensor(leaf)
    node = Tensor(COPY, (source,), source.shape, source.dtype, source.value)
    node.weak = is_weak(leaf)
    return node


def own(x: Array, shared: set[int] | None = None) -> Array:
    """An array that the caller may write to: rules return views and pass cotangents on unchanged.

    Given the ids of the arrays that others hold, it does not copy one that is new.
    """
    if type(x) is not np.ndarray:
        return x
    if shared is None or id(x) in shared or x.base is not None or not x.shape or not x.flags.writeable:
        return np.array(x)[()]
    shared.add(id(x))
    return x


class Tape:
    """One call of a function, recorded so that cotangents can be pulled back through it."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool = False):
        leaves, self.arguments = tree.flatten(tuple(primals))
        self.variables = [variable(leaf) for leaf in leaves]
        result, self._aux = run_traced(function, self.arguments.unflatten(map(face, self.variables))), None
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("with has_aux=True the function must return a pair: (result, aux)")
            result, self._aux = result
        outputs, self.results = tree.flatten(result)
        self.outputs = [as_tensor(output) for output in outputs]
        extras = [as_tensor(x) for x in tree.flatten(self._aux)[0] if type(x) in (Tensor, Proxy)] if has_aux else []
        self.path, self.use = between(self.variables, self.outputs + extras)

    def _result(self, leaf: Any) -> Any:
        if type(leaf) not in (Tensor, Proxy):
            return leaf
        result = self.use(as_tensor(leaf))
        return face(result) if type(result) is Tensor else own(result)

    def value(self) -> Any:
        return self.results.unflatten(map(self._result, self.outputs))

    def aux(self) -> Any:
        return tree.map_leaves(self._result, self._aux)

    def pull(self, seeds: dict[int, Array]) -> list[Array]:
        """The flat cotangents of the variables, from those of some outputs by position."""
        starts = [(self.outputs[i], (seed, None)) for i, seed in seeds.items()]
        found = backpropagate(self.variables, self.path, starts, self.use)
        shared = set(map(id, seeds.values()))
        return [own(found[x][0], shared) if x in found else zero_of(x) for x in self.variables]

    def pullback(self, cotangent: Any) -> Any:
        return self.arguments.unflatten(self.pull(seeds_for(self.outputs, self.results.flatten_up_to(cotangent))))

    def transposed(self) -> "Tape":
        """The tape of `pull`. That is linear, so pulling tangents back through it pushes them forward."""
        floats = [i for i, output in enumerate(self.outputs) if output.dtype.kind == "f"]
        if any(node.dtype.kind == "O" for node in self.variables + self.outputs):
            raise TraceError("a registered leaf type has no forward mode; use ad.vjp, or register it as a container")
        blank = [zeros(output.shape, output.dtype) for output in self.outputs]
        return Tape(lambda *seeds: self.pull({i: seeds[i] for i in floats}), blank)


def zero_of(node: Tensor) -> Array:
    return algebra.zero(node.value) if node.dtype.kind == "O" else np.zeros(node.shape, node.dtype)[()]


def seeds_for(nodes: Sequence[Tensor], given: Sequence[Any]) -> dict[int, Array]:
    """The user's tangents or cotangents of some nodes, checked."""
    seeds = {}
    for i, (node, seed) in enumerate(zip(nodes, given, strict=True)):
        if node.dtype.kind == "f":
            seeds[i] = cast(seed, node.dtype)
            if seeds[i].shape != node.shape:
                raise TypeError(f"a tangent or cotangent of {describe(node)} cannot be {describe(seeds[i])}")
        elif node.dtype.kind == "O":
            seeds[i] = seed
    return seeds


def record(function: Callable[..., Any], primals: Sequence[Any], has_aux: bool, allow_int: bool = False) -> Tape:
    """The tape of a call whose arguments are all to be differentiated by."""
    if allow_int:
        return Tape(function, primals, has_aux)
    tape = Tape(function, [x * 1.0 if is_weak(x) else x for x in primals], has_aux)
    for i, node in enumerate(tape.variables):
        if node.dtype.kind not in "fO":
            path = ".".join(map(str, tree.paths(tape.arguments)[i][1:])) or "an argument"
            raise TypeError(
                f"cannot differentiate by {path} of type {node.dtype}: make it a float, or pass allow_int=True"
            )
    return tape


def record_by(function: Callable[..., Any], argnums: Argnums, args: Any, kwargs: Any, *options: bool) -> Tape:
    """The tape of a call, as a function of the arguments at `argnums`."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in positions) or len({i % len(args) for i in positions}) < len(
        positions
    ):
        raise TypeError(f"argnums={argnums} must name different ones of the {len(args)} positional arguments")

    def of_chosen(*chosen: Any) -> Any:
        full = list(args)
        for position, argument in zip(positions, chosen, strict=True):
            full[position] = argument
        return function(*full, **kwargs)

    return record(of_chosen, [args[position] for position in positions], *options)


def derived(original: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """`function` in the form of `original`: the derivative of a graph is a graph."""
    if isinstance(original, Graph):
        return dataclasses.replace(
            trace(function, *original.arguments.unflatten(original.inputs)), names=original.names
        )
    return functools.wraps(original, updated=())(function)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from the cotangent of that result to a tuple of the primals' cotangents."""
    with Scope():
        tape = record(function, primals, has_aux)
    return (tape.value(), tape.pullback, tape.aux()) if has_aux else (tape.value(), tape.pullback)


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`function(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes tuples with an item for each argument, as in jvp(f, (x,), (direction,))")
    with Scope(brief=True):
        tape = record(function, primals, has_aux)
        given: Any = tuple(tangents)
        pushed = tape.transposed().pull(seeds_for(tape.variables, tape.arguments.flatten_up_to(given)))
        results = tape.value(), tape.results.unflatten(pushed)
        return (*results, tape.aux()) if has_aux else results


def _evaluate(
    function: Callable[..., Any], argnums: Argnums, has_aux: bool, allow_int: bool, args: Any, kwargs: Any
) -> Any:
    with Scope(brief=True):
        tape = record_by(function, argnums, args, kwargs, has_aux, allow_int)
        output = tape.outputs[0] if tape.results.is_leaf() else None
        if output is None or output.shape or output.dtype.kind not in "fO":
            found = tape.results if output is None else describe(output)
            raise TypeError(f"grad needs a function that returns one float, not {found}: sum it, or use ad.jacobian")
        seed = algebra.one(output.value) if output.dtype.kind == "O" else output.dtype.type(1)
        gradients: Any = tape.arguments.unflatten(tape.pull({0: seed}))
        value = (tape.value(), tape.aux()) if has_aux else tape.value()
        return value, gradients[0] if isinstance(argnums, int) else gradients


def value_and_grad(
    function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, allow_int: bool = False
) -> Callable[..., Any]:
    """A function that returns the scalar `function`'s value and its gradient by the arguments at `argnums`."""
    return derived(function, lambda *args, **kwargs: _evaluate(function, argnums, has_aux, allow_int, args, kwargs))


def grad(
    function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, allow_int: bool = False
) -> Callable[..., Any]:
    """The gradient of the scalar `function` by the arguments at `argnums`; with `has_aux`, `(gradient, aux)`.

    With `allow_int`, leaves of integers get zeros; without, they are an error.
    """

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = _evaluate(function, argnums, has_aux, allow_int, args, kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return derived(function, gradient)


def stop_gradient(x: Any) -> Any:
    """`x`, as a constant to differentiation."""

    def stop(leaf: Any) -> Any:
        if type(leaf) is not Tensor:
            return as_tensor(leaf).value if type(leaf) is Proxy else leaf
        node = StopGradient()(leaf)
        node.weak = leaf.weak
        return node

    return tree.map_leaves(stop, x)
