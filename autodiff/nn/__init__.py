"""Activations, losses and layers, for NumPy arrays and traced values alike."""

from numpy import tanh

from autodiff.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    logsumexp,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from autodiff.nn.images import avg_pool, conv2d, max_pool
from autodiff.nn.layers import Bag, attention, dropout, embedding_bag, layer_norm, one_hot
from autodiff.nn.losses import binary_cross_entropy, cross_entropy, hinge, huber, squared_error

swish = silu

__all__ = [
    "Bag",
    "attention",
    "avg_pool",
    "binary_cross_entropy",
    "conv2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding_bag",
    "gelu",
    "hinge",
    "huber",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "one_hot",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
    "swish",
    "tanh",
]
