"""Automatic differentiation of plain NumPy functions, compiled to native code."""

from autodiff import nn, random
from autodiff.errors import TraceError, user_line
from autodiff.graph import Graph, trace
from autodiff.tensor import Tensor
from autodiff.transforms.batch import vmap
from autodiff.transforms.differentiate import grad, stop_gradient, value_and_grad, vjp
from autodiff.transforms.simplify import simplify

__all__ = [
    "Graph",
    "Tensor",
    "TraceError",
    "grad",
    "nn",
    "random",
    "simplify",
    "stop_gradient",
    "trace",
    "user_line",
    "value_and_grad",
    "vjp",
    "vmap",
]
