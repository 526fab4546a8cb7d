"""Layers, as functions of their parameters."""

import math
from typing import Any, NamedTuple

import numpy as np

from autodiff import random
from autodiff.nn.activations import softmax
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import cast
from autodiff.ops.gather import Pool
from autodiff.tensor import Array, Tensor


def one_hot(index: Array, num_classes: int, dtype: Any = np.float64) -> Array:
    """A new last axis with 1 at `index`. An index that is out of range gives zeros."""
    return (as_array(index)[..., None] == np.arange(num_classes)).astype(dtype)


def layer_norm(x: Array, scale: Array = None, bias: Array = None, axis: Any = -1, eps: float = 1e-5) -> Array:
    """`x` with a mean of 0 and a variance of 1 along `axis`, then times `scale` and plus `bias`."""
    centred = x - np.mean(x, axis, keepdims=True)
    x = centred * (1 / np.sqrt(np.mean(centred * centred, axis, keepdims=True) + eps))
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def attention(query: Array, key: Array, value: Array, mask: Array = None, causal: bool = False) -> Array:
    """Scaled dot-product attention on (..., position, feature) arrays; heads are a leading axis.

    `mask` is True where a query may see a key. A query that may see none gets zeros.
    """
    scores = query @ np.swapaxes(key, -1, -2) * (1 / math.sqrt(query.shape[-1]))
    if causal:
        earlier = np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_)
        mask = earlier if mask is None else np.logical_and(mask, earlier)
    if mask is None:
        return softmax(scores) @ value
    sees = np.any(mask, -1, keepdims=True)
    barrier = np.where(np.logical_or(mask, ~sees), *np.array([0, -np.inf], scores.dtype))
    return softmax(scores + barrier) @ value * sees


def dropout(x: Array, rate: float, key: Array | None = None) -> Array:
    """Zeroes each element with probability `rate` and scales up the rest.

    With no `key` it takes one from the enclosing `random.keyed` block, and outside one it does nothing.
    """
    if type(rate) is not Tensor and not 0 <= rate < 1:
        raise ValueError(f"the rate of dropout must be at least 0 and below 1, not {rate}")
    key = random.next_key() if key is None else key
    if key is None or not rate:
        return x
    return x * ((random.uniform(key, x.shape) >= rate).astype(x.dtype) * (1 / (1 - rate)))


class Bag(NamedTuple):
    """Any number of weighted indices: the entries from `start` up to `stop` of arrays that many bags share."""

    indices: Array
    weights: Array
    start: Array
    stop: Array


def embedding_bag(table: Array, bag: Bag) -> Array:
    """The weighted sum of the bag's rows of `table`. It costs only the bag's entries, and so does its gradient."""
    return Pool()(table, bag.indices, cast(bag.weights, table.dtype), as_array(bag.start), as_array(bag.stop))
