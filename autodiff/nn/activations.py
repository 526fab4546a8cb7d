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
    """`x`, times `negative_slope` below 0."""
    return x * np.where(x >= 0, *np.array([1, negative_slope], inexact(x).dtype))


def elu(x: Array, alpha: float = 1.0) -> Array:
    """`x` above 0, and `alpha * (exp(x) - 1)` below."""
    positive = relu(x)
    return positive + alpha * np.expm1(x - positive)


def selu(x: Array) -> Array:
    """`elu` with the constants under which activations keep a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def relu6(x: Array) -> Array:
    """`relu`, capped at 6. Its slope is 0 at both corners."""
    return np.where(x >= 6, 6, relu(x))


def gelu(x: Array) -> Array:
    """The tanh form, which is JAX's default."""
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * (x * x * x)))


def silu(x: Array) -> Array:
    """`x * sigmoid(x)`, also called swish."""
    return x * sigmoid(x)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), without overflow."""
    return Sigmoid()(inexact(x))


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return Softplus()(inexact(x))


def log_sigmoid(x: Array) -> Array:
    """log(sigmoid(x)), finite however negative `x` is."""
    return -softplus(-x)


def peak_of(x: Array, axis: Any) -> Array:
    """What to subtract so that `exp` cannot overflow. The result does not depend on it, so neither does the slope."""
    peak = stop_gradient(np.max(x, axis, keepdims=True))
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), without overflow."""
    peak = peak_of(x, axis)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def softmax(x: Array, axis: Any = -1, where: Array = None) -> Array:
    """exp(x), scaled to a sum of 1 along `axis`. Elements outside `where` get 0."""
    x = x if where is None else np.where(where, x, -np.inf)
    weights = np.exp(x - peak_of(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)), without underflow."""
    shifted = x - peak_of(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
