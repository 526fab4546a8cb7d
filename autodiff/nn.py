"""Activations, losses and layers, for NumPy arrays and traced values alike."""

from typing import Any, NamedTuple

import numpy as np

from autodiff import random
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import Relu, Sigmoid, Softplus, cast
from autodiff.ops.gather import Pool
from autodiff.tensor import Array
from autodiff.transforms.differentiate import stop_gradient


def _float(x: Array) -> Array:
    x = as_array(x)
    return x if x.dtype.kind == "f" else cast(x, np.float64)


def relu(x: Array) -> Array:
    return Relu()(as_array(x))


def sigmoid(x: Array) -> Array:
    return Sigmoid()(_float(x))


def softplus(x: Array) -> Array:
    return Softplus()(_float(x))


def _peak(x: Array, axis: Any) -> Array:
    """What to subtract so that `exp` cannot overflow. The result does not depend on it, so neither does the slope."""
    peak = stop_gradient(np.max(x, axis, keepdims=True))
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    peak = _peak(x, axis)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def softmax(x: Array, axis: Any = -1) -> Array:
    weights = np.exp(x - _peak(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def cross_entropy(logits: Array, label: Array) -> Array:
    """The negative log-probability of the class at index `label`, with classes along the last axis."""
    shifted = logits - _peak(logits, -1)
    label = as_array(label)
    chosen = np.arange(logits.shape[-1], dtype=label.dtype) == label[..., None]
    return np.log(np.exp(shifted).sum(-1)) - np.where(chosen, shifted, 0).sum(-1)


def binary_cross_entropy(logit: Array, label: Array) -> Array:
    """The negative log-probability of `label`, which is 0, 1 or a probability."""
    return softplus(logit) - logit * label


def dropout(x: Array, rate: float, key: Array | None = None) -> Array:
    """Zeroes each element with probability `rate` and scales up the rest.

    With no `key` it takes one from the enclosing `random.keyed` block, and outside one it does nothing.
    """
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
