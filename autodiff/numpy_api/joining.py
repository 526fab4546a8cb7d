"""Functions that join, split, pad or repeat arrays."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.errors import TraceError
from autodiff.numpy_api.arithmetic import promote
from autodiff.numpy_api.indexing import along
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.ops.shape import Concatenate, Slice, Unslice, broadcast, reshape
from autodiff.tensor import Array, Tensor


def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    parts = promote(*map(as_array, arrays))
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return parts[0] if len(parts) == 1 else Concatenate(normalize_axis_index(axis, parts[0].ndim))(*parts)


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([np.expand_dims(as_array(x), axis) for x in arrays], axis)


def hstack(arrays: Sequence[Array]) -> Array:
    parts = [np.atleast_1d(as_array(x)) for x in arrays]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


def column_stack(arrays: Sequence[Array]) -> Array:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in map(as_array, arrays)], 1)


def block(arrays: Any) -> Array:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) else 0

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else np.ndim(item)

    def join(item: Any) -> Array:
        if isinstance(item, list):
            return concatenate([join(part) for part in item], -depth(item))
        return reshape(as_array(item), (1,) * (ndim - np.ndim(item)) + np.shape(item))

    ndim = max(depth(arrays), rank(arrays))
    return join(arrays)


def _splitting(function: Callable[..., list[np.ndarray]]) -> Callable[..., list[Array]]:
    """NumPy works out the parts, by splitting the positions along the axis."""

    def split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        parts = function(np.arange(x.shape[axis]), indices_or_sections)
        return [along(x, axis, slice(part[0], part[-1] + 1) if part.size else slice(0)) for part in parts]

    return split


def _pad_constant(x: Array, widths: np.ndarray, values: Any) -> Array:
    if type(values) is not Tensor and not np.any(values):
        place = Slice(tuple(widths[:, 0].tolist()), (1,) * x.ndim, x.shape)
        return Unslice(place, tuple((widths.sum(1) + x.shape).tolist()))(x)
    values = broadcast(cast(values, x.dtype), widths.shape)
    for axis in np.flatnonzero(widths.any(1)).tolist():
        shapes = [(*x.shape[:axis], int(width), *x.shape[axis + 1 :]) for width in widths[axis]]
        x = concatenate([broadcast(values[axis, 0], shapes[0]), x, broadcast(values[axis, 1], shapes[1])], axis)
    return x


def pad(x: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if (widths < 0).any():
        raise ValueError("np.pad cannot take negative widths")
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TraceError(f"np.pad cannot trace mode {mode!r}: join the border on with np.concatenate")
    if not widths.any():
        return x
    if mode == "constant":
        return _pad_constant(x, widths, constant_values)
    for axis in np.flatnonzero(widths.any(1)).tolist():
        x = along(x, axis, np.pad(np.arange(x.shape[axis]), widths[axis], mode))
    return x


def tile(x: Array, reps: Any) -> Array:
    backwards = itertools.zip_longest(np.atleast_1d(reps).tolist()[::-1], x.shape[::-1], fillvalue=1)
    pairs = list(backwards)[::-1]
    spaced = reshape(x, [n for _, size in pairs for n in (1, size)])
    return reshape(broadcast(spaced, [n for pair in pairs for n in pair]), [count * size for count, size in pairs])


def _selecting(function: Callable[..., np.ndarray]) -> Callable[..., Array]:
    """A function that picks elements along an axis: NumPy picks among their positions."""

    def select(x: Array, which: Any, axis: int | None = None) -> Array:
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        return along(x, axis, function(np.arange(x.shape[axis]), np.asarray(which)))

    return select


def repeat(x: Array, repeats: Any, axis: int | None = None) -> Array:
    if type(repeats) is not int:
        return _selecting(np.repeat)(x, repeats, axis)
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = broadcast(reshape(x, (*before, size, 1, *after)), (*before, size, repeats, *after))
    return reshape(repeated, (*before, size * repeats, *after))


def roll(x: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshape(roll(x.ravel(), shift, 0), x.shape)
    for steps, each in np.broadcast(shift, axis):
        if cut := -int(steps) % (x.shape[each] or 1):
            x = concatenate([along(x, each, slice(cut, None)), along(x, each, slice(cut))], each)
    return x


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.concatenate: concatenate,
    np.stack: stack,
    np.hstack: hstack,
    np.vstack: lambda arrays: concatenate([np.atleast_2d(as_array(x)) for x in arrays]),
    np.dstack: lambda arrays: concatenate([np.atleast_3d(as_array(x)) for x in arrays], 2),
    np.column_stack: column_stack,
    np.block: block,
    np.append: lambda x, values, axis=None: concatenate([x, values], axis),
    np.split: _splitting(np.split),
    np.array_split: _splitting(np.array_split),
    np.hsplit: lambda x, sections: np.split(x, sections, min(x.ndim - 1, 1)),
    np.vsplit: lambda x, sections: np.split(x, sections),
    np.unstack: lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)),
    np.pad: pad,
    np.tile: tile,
    np.repeat: repeat,
    np.delete: _selecting(np.delete),
    np.roll: roll,
}
