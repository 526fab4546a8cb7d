"""Activation functions."""

import math
from typing import Any

import numpy as np

from autodiff.numpy_api.arithmetic import inexact
from autodiff.ops.base import as_array
from autodiff.ops.elementwise import Relu, Sigmoid, Softplus
from autodiff.tensor import Array
from autodiff.transforms.differentiate import stop_gradient


def relu(x: Array, slope_at_zero: float = 0) -> Array:
    """max(x, 0). The point 0 is a piece of its own, so any slope there keeps the chain rule true."""
    x = as_array(x)
    return np.where(x == 0, x * slope_at_zero, Relu()(x)) if slope_at_zero else Relu()(x)


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    return x * np.where(x >= 0, *np.array([1, negative_slope], inexact(x).dtype))


def elu(x: Array, alpha: float = 1.0) -> Array:
    positive = relu(x)
    return positive + alpha * np.expm1(x - positive)


def gelu(x: Array) -> Array:
    """The tanh form, which is JAX's default."""
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * (x * x * x)))


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def sigmoid(x: Array) -> Array:
    return Sigmoid()(inexact(x))


def softplus(x: Array) -> Array:
    return Softplus()(inexact(x))


def log_sigmoid(x: Array) -> Array:
    return -softplus(-x)


def peak_of(x: Array, axis: Any) -> Array:
    """What to subtract so that `exp` cannot overflow. The result does not depend on it, so neither does the slope."""
    peak = stop_gradient(np.max(x, axis, keepdims=True))
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    peak = peak_of(x, axis)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def softmax(x: Array, axis: Any = -1) -> Array:
    weights = np.exp(x - peak_of(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    shifted = x - peak_of(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
