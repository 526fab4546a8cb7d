"""Products of arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.numpy_api.arithmetic import promote
from autodiff.ops.base import as_array
from autodiff.ops.contract import Contract, Labels, contract_all
from autodiff.ops.shape import broadcast, reshape
from autodiff.tensor import Array, Shape


def dot(x: Array, y: Array) -> Array:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        return x * y
    left, free = tuple(range(x.ndim)), tuple(range(x.ndim, x.ndim + y.ndim - 1))
    return Contract(left, (*free[:-1], left[-1], *free[-1:]), left[:-1] + free)(x, y)


def matmul(x: Array, y: Array) -> Array:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        raise ValueError("@ needs arrays of at least one axis: multiply by a scalar with *")
    if x.ndim == 1 or y.ndim <= 2:
        return dot(x, y)
    stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    labels = tuple(range(3, 3 + len(stack)))
    x, y = broadcast(x, stack + x.shape[-2:]), broadcast(y, stack + y.shape[-2:])
    return Contract((*labels, 0, 1), (*labels, 1, 2), (*labels, 0, 2))(x, y)


def tensordot(x: Array, y: Array, axes: Any = 2) -> Array:
    x, y = promote(as_array(x), as_array(y))
    mine, theirs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed = dict(zip(normalize_axis_tuple(theirs, y.ndim), normalize_axis_tuple(mine, x.ndim), strict=True))
    left, right = tuple(range(x.ndim)), tuple(summed.get(axis, x.ndim + axis) for axis in range(y.ndim))
    return Contract(left, right, tuple(label for label in left + right if label not in summed.values()))(x, y)


def _without_repeats(x: Array, labels: Labels) -> tuple[Array, Labels]:
    """A label that an operand has twice means its diagonal."""
    for label in set(labels):
        while len(axes := [axis for axis, other in enumerate(labels) if other == label]) > 1:
            if x.shape[axes[0]] != x.shape[axes[1]]:
                raise ValueError(f"einsum cannot take a diagonal of axes {axes[:2]} of shape {x.shape}")
            x = np.diagonal(x, 0, axes[0], axes[1])
            labels = (*(other for axis, other in enumerate(labels) if axis not in axes[:2]), label)
    return x, labels


@functools.lru_cache(maxsize=1024)
def _plain_product(left: str, right: str, result: str, *shapes: Shape) -> Contract | None:
    """Where `einsum` is just one product, with no diagonal, broadcast or sum before it."""
    sizes = set(zip(left + right, shapes[0] + shapes[1], strict=True))
    sides = [set(left), set(right), set(result)]
    plain = len(left + right + result) == sum(map(len, sides)) and len(sizes) == len(sides[0] | sides[1])
    fits = plain and sides[0] ^ sides[1] <= sides[2]
    return Contract(*(tuple(map(ord, side)) for side in (left, right, result))) if fits else None


def einsum(*arguments: Any, optimize: Any = None) -> Array:
    """Always contracts in the cheapest order, whatever `optimize` says."""
    from opt_einsum.parser import parse_einsum_input  # slow to import

    subscripts, result, arrays = parse_einsum_input(arguments)
    arrays, sides = promote(*map(as_array, arrays)), subscripts.split(",")
    if len(arrays) == 2 and (op := _plain_product(*sides, result, arrays[0].shape, arrays[1].shape)):
        return op(*arrays)
    terms = [_without_repeats(x, tuple(map(ord, letters))) for x, letters in zip(arrays, sides, strict=True)]
    sizes = {label: size for x, labels in terms for label, size in zip(labels, x.shape, strict=True) if size != 1}
    for i, (x, labels) in enumerate(terms):  # an axis of size 1 broadcasts: the operand does without its label
        kept = {label: size for label, size in zip(labels, x.shape, strict=True) if size != 1 or label not in sizes}
        if any(size != sizes.get(label, 1) for label, size in kept.items()):
            raise ValueError(f"einsum {subscripts!r} does not fit shapes {[np.shape(x) for x in arrays]}")
        terms[i] = reshape(x, list(kept.values())), tuple(kept)
    return contract_all(terms, tuple(map(ord, result)))


def multi_dot(arrays: Sequence[Array]) -> Array:
    last = len(arrays)
    labels = [(i, i + 1) for i in range(last)]
    terms: list[Any] = list(zip(promote(*map(as_array, arrays)), labels, strict=True))
    ends = [0, last]
    for end, i, inner in ((0, 0, 1), (last, -1, last - 1)):
        if terms[i][0].ndim == 1:
            terms[i] = terms[i][0], (inner,)
            ends.remove(end)
    return contract_all(terms, tuple(ends))


def inner(x: Array, y: Array) -> Array:
    return tensordot(x, y, (-1, -1)) if np.ndim(x) and np.ndim(y) else np.multiply(x, y)


def kron(x: Array, y: Array) -> Array:
    x, y = as_array(x), as_array(y)
    pairs = list(zip((1,) * (y.ndim - x.ndim) + x.shape, (1,) * (x.ndim - y.ndim) + y.shape, strict=True))
    x, y = reshape(x, [n for m, _ in pairs for n in (m, 1)]), reshape(y, [n for _, m in pairs for n in (1, m)])
    return reshape(x * y, [m * n for m, n in pairs])


def cross(x: Array, y: Array) -> Array:
    if np.shape(x)[-1:] != (3,) or np.shape(y)[-1:] != (3,):
        raise ValueError("np.cross needs vectors of three elements along the last axis")
    return np.roll(x, -1, -1) * np.roll(y, 1, -1) - np.roll(x, 1, -1) * np.roll(y, -1, -1)


def correlate(x: Array, kernel: Array, mode: str = "valid") -> Array:
    x, kernel = as_array(x), as_array(kernel)
    size = len(kernel)
    if size > len(x):
        return correlate(kernel, x, mode)[::-1]
    widths: Any = {"valid": 0, "same": (size // 2, (size - 1) // 2), "full": size - 1}[mode]
    return dot(np.lib.stride_tricks.sliding_window_view(np.pad(x, widths), size), kernel)


def convolve(x: Array, kernel: Array, mode: str = "full") -> Array:
    x, kernel = (kernel, x) if len(kernel) > len(x) else (x, kernel)
    return correlate(x, kernel[::-1], mode)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.dot: lambda x, y: dot(as_array(x), as_array(y)),
    np.matmul: matmul,
    np.tensordot: tensordot,
    np.einsum: einsum,
    np.linalg.multi_dot: multi_dot,
    np.inner: inner,
    np.outer: lambda x, y: np.ravel(x)[:, None] * np.ravel(y),
    np.vdot: lambda x, y: dot(np.ravel(x), np.ravel(y)),
    np.vecdot: lambda x, y: einsum("...i,...i->...", x, y),
    np.kron: kron,
    np.cross: cross,
    np.correlate: correlate,
    np.convolve: convolve,
}
