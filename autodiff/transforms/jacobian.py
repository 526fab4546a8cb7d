"""Whole Jacobians, as a batch of products with the rows of an identity matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.capture import Scope
from autodiff.ops.base import as_tensor, placeholder
from autodiff.tensor import Array
from autodiff.transforms.batch import batch_nodes
from autodiff.transforms.differentiate import Argnums, Tape, derived, own, record_by


def _blocks(tape: Tape, position: int, transposed: bool = False) -> list[Array]:
    """The derivatives of one output by each variable, with the output's axes first unless `transposed`."""
    output = tape.outputs[position]
    seed = placeholder(output.shape, output.dtype)
    basis = np.eye(output.size, dtype=output.dtype).reshape(output.size, *output.shape)
    rows = batch_nodes(output.size, {seed: basis}, [as_tensor(x) for x in tape.pull({position: seed})])
    if transposed:
        return [own(np.moveaxis(x, 0, -1).reshape(x.shape[1:] + output.shape)) for x in rows]
    return [own(x.reshape(output.shape + x.shape[1:])) for x in rows]


def _jacobian(function: Callable[..., Any], argnums: Argnums, has_aux: bool, forward: bool | None) -> Any:
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        with Scope(brief=True):
            tape = record_by(function, argnums, args, kwargs, has_aux)
            tall = sum(y.size for y in tape.outputs) > 2 * sum(x.size for x in tape.variables)
            if tall if forward is None else forward:
                dual = tape.transposed()
                columns = [_blocks(dual, i, transposed=True) for i in range(len(tape.variables))]
                rows = [[column[i] for column in columns] for i in range(len(tape.outputs))]
            else:
                rows = [_blocks(tape, i) for i in range(len(tape.outputs))]
            nests: list[Any] = [tape.arguments.unflatten(row) for row in rows]
            result = tape.results.unflatten(nest[0] if isinstance(argnums, int) else nest for nest in nests)
            return (result, tape.aux()) if has_aux else result

    return derived(function, evaluate)


def jacobian(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The derivative of each result by each argument: the result's axes and nesting first, then the argument's.

    It works forwards where there are many more results than arguments, and otherwise backwards.
    """
    return _jacobian(function, argnums, has_aux, None)


def jacfwd(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """`jacobian`, a column at a time."""
    return _jacobian(function, argnums, has_aux, True)


def jacrev(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """`jacobian`, a row at a time."""
    return _jacobian(function, argnums, has_aux, False)


def hessian(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(function, argnums, has_aux), argnums, has_aux)
