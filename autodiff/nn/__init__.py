"""Activations, losses and layers, for NumPy arrays and traced values alike."""

from autodiff.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from autodiff.nn.images import avg_pool, conv2d, max_pool
from autodiff.nn.layers import Bag, attention, dropout, embedding_bag, layer_norm, one_hot
from autodiff.nn.losses import binary_cross_entropy, cross_entropy, hinge, huber, squared_error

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
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
]
