"""Losses, one number for each sample or element: none takes a mean."""

import numpy as np

from autodiff.graph import describe
from autodiff.nn.activations import log_softmax, peak_of, relu, softplus
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import CheckIndex, cast
from autodiff.tensor import Array


def cross_entropy(logits: Array, label: Array) -> Array:
    """The negative log-probability of the class at index `label`, with classes along the last axis.

    A `label` with the shape of `logits` holds each class's probability.
    """
    logits, label = as_array(logits), as_array(label)
    if label.shape == logits.shape:
        logs = log_softmax(logits)
        return -np.sum(cast(label, logs.dtype) * np.where((label == 0) & np.isinf(logs), 0, logs), -1)
    if label.dtype.kind == "f" or label.shape not in ((), logits.shape[:-1]):
        raise ValueError(
            f"logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]} or probabilities of "
            f"their own shape, not {describe(label)}"
        )
    shifted, classes = logits - peak_of(logits, -1), logits.shape[-1]
    label = cast(CheckIndex(classes)(cast(label, np.int64)), np.int32)
    chosen = np.arange(classes, dtype=np.int32) == label[..., None]
    return np.log(np.exp(shifted).sum(-1)) - np.where(chosen, shifted, 0).sum(-1)


def binary_cross_entropy(logit: Array, label: Array) -> Array:
    """The negative log-probability of `label`, which is 0, 1 or a probability."""
    return softplus(logit) - logit * label


def squared_error(prediction: Array, target: Array) -> Array:
    """The square of the difference, not halved."""
    return (prediction - target) ** 2


def huber(prediction: Array, target: Array, delta: float = 1.0) -> Array:
    """Half the squared error up to an error of `delta`, and linear from there."""
    error = prediction - target
    return np.where(abs(error) <= delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def hinge(score: Array, sign: Array) -> Array:
    """`sign` is -1 or 1."""
    return relu(1 - score * sign)
