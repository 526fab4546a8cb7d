"""Losses, one number for each sample or element: none takes a mean."""

import numpy as np

from autodiff.nn.activations import peak_of, relu, softplus
from autodiff.ops.base import as_array
from autodiff.tensor import Array


def cross_entropy(logits: Array, label: Array) -> Array:
    """The negative log-probability of the class at index `label`, with classes along the last axis."""
    shifted = logits - peak_of(logits, -1)
    label = as_array(label)
    chosen = np.arange(logits.shape[-1], dtype=label.dtype) == label[..., None]
    return np.log(np.exp(shifted).sum(-1)) - np.where(chosen, shifted, 0).sum(-1)


def binary_cross_entropy(logit: Array, label: Array) -> Array:
    """The negative log-probability of `label`, which is 0, 1 or a probability."""
    return softplus(logit) - logit * label


def squared_error(prediction: Array, target: Array) -> Array:
    return (prediction - target) ** 2


def huber(prediction: Array, target: Array, delta: float = 1.0) -> Array:
    """Half the squared error up to an error of `delta`, and linear from there."""
    error = prediction - target
    return np.where(abs(error) <= delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def hinge(score: Array, sign: Array) -> Array:
    """`sign` is -1 or 1."""
    return relu(1 - score * sign)
