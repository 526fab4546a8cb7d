"""Automatic differentiation of plain NumPy functions, compiled to native code."""

from autodiff import nn, random
from autodiff.graph import Graph, trace
from autodiff.tensor import Tensor, TraceError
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
    "value_and_grad",
    "vjp",
    "vmap",
]
