"""Reverse-mode differentiation. On numbers it gives numbers; inside a trace it adds the derivative's nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.graph import between, describe, run_traced
from autodiff.ops.base import Cotangent, as_array, as_tensor
from autodiff.ops.elementwise import Copy, StopGradient, Ufunc, cast
from autodiff.tensor import Array, Tensor

INVERT = Ufunc("invert")


def _either(a: Array | None, b: Array | None) -> Array | None:
    """The union of two masks, where None is everywhere."""
    if a is None or b is None:
        return None
    for x, y in ((a, b), (b, a)):
        if type(x) is Tensor and x.op == INVERT and x.operands[0] is y:  # the two branches of one `where` meet
            return None
    return a if a is b else a | b


def backpropagate(
    variables: Sequence[Tensor], path: Sequence[Tensor], seeds: Sequence[tuple[Tensor, Array]], use: Callable
) -> list[Array]:
    """The variables' cotangents, from those of some outputs. `use` turns a node into what the rules compute with."""
    active = {*variables, *path}
    cotangents: dict[Tensor, Cotangent] = {}

    def accumulate(node: Tensor, cotangent: Array, mask: Array | None) -> None:
        if node in cotangents:
            earlier, earlier_mask = cotangents[node]
            cotangent, mask = earlier + cotangent, _either(earlier_mask, mask)
        cotangents[node] = cotangent, mask

    for node, seed in seeds:
        if node.dtype.kind == "f":
            accumulate(node, seed, None)
    with np.errstate(all="ignore"):  # an untaken branch may be NaN
        for node in reversed(path):
            if node not in cotangents:
                continue
            operands = node.operands
            wanted = [i for i, x in enumerate(operands) if x in active and x.dtype.kind == "f"]
            found = node.op.backward(wanted, *cotangents.pop(node), use(node), [use(x) for x in operands])
            for i, (cotangent, mask) in zip(wanted, found, strict=True):
                if cotangent is not None:
                    accumulate(operands[i], cotangent, mask)
    return [cotangents[x][0] if x in cotangents else np.zeros(x.shape, x.dtype) for x in variables]


def _variable(leaf: Array) -> Tensor:
    node = Copy().record((as_tensor(leaf),))
    if node.dtype.kind != "f":
        raise TypeError(f"cannot differentiate by a value of type {node.dtype}: make it a float")
    return node


def _own(x: Array) -> Array:
    """An array that the caller may write to: rules return views and pass cotangents on unchanged."""
    return x if type(x) is Tensor else np.array(x)[()]


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from the cotangent of that result to a tuple of the primals' cotangents."""
    leaves, arguments = tree.flatten(primals)
    variables = [_variable(leaf) for leaf in leaves]
    returned = run_traced(function, arguments.unflatten(variables))
    result, aux = returned if has_aux else (returned, None)
    outputs, results = tree.flatten(result)
    outputs = [as_tensor(output) for output in outputs]
    extras = [leaf for leaf in tree.flatten(aux)[0] if type(leaf) is Tensor]
    path, use = between(variables, outputs + extras)

    def pullback(cotangent: Any) -> Any:
        seeds = [(y, cast(seed, y.dtype)) for y, seed in zip(outputs, results.flatten_up_to(cotangent), strict=True)]
        for output, seed in seeds:
            if seed.shape != output.shape:
                raise TypeError(f"the cotangent of {describe(output)} cannot be {describe(seed)}")
        return arguments.unflatten(map(_own, backpropagate(variables, path, seeds, use)))

    value = results.unflatten(_own(use(output)) for output in outputs)
    if not has_aux:
        return value, pullback
    return value, pullback, tree.map_leaves(lambda leaf: _own(use(leaf)) if type(leaf) is Tensor else leaf, aux)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the scalar `function`'s value and its gradient by the arguments at `argnums`."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        def of_chosen(*chosen: Any) -> Any:
            full = list(args)
            for position, argument in zip(positions, chosen, strict=True):
                full[position] = argument
            return function(*full, **kwargs)

        value, pullback, *aux = vjp(of_chosen, *(args[position] for position in positions), has_aux=has_aux)
        if getattr(value, "shape", None) != () or value.dtype.kind != "f":
            raise TypeError(f"grad needs a function that returns one float, not {value!r}")
        gradients = pullback(1)
        return (value, *aux) if has_aux else value, gradients[0] if isinstance(argnums, int) else gradients

    return evaluate


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of the scalar `function` by the arguments at `argnums`; with `has_aux`, `(gradient, aux)`."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def stop_gradient(x: Any) -> Any:
    """`x`, as a constant to differentiation."""
    return tree.map_leaves(lambda leaf: StopGradient()(as_array(leaf)), x)
