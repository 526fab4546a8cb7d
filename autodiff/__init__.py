"""Automatic differentiation of plain NumPy functions, compiled to native code."""

from autodiff import nn, random, tree
from autodiff.algebra import add, one, register, zero
from autodiff.checks import GradientError, check_grad, check_laws
from autodiff.control.checkpoint import checkpoint
from autodiff.control.cond import cond
from autodiff.control.custom import custom_vjp
from autodiff.control.scan import scan
from autodiff.errors import TraceError, user_line
from autodiff.graph import Graph, trace
from autodiff.native import jit
from autodiff.numpy_api.updates import array, at
from autodiff.show.explanation import explain
from autodiff.sparse import RowSparse
from autodiff.systolic import systolic
from autodiff.tensor import Tensor
from autodiff.transforms.batch import vmap
from autodiff.transforms.differentiate import grad, jvp, stop_gradient, value_and_grad, vjp
from autodiff.transforms.expand import expand, inline
from autodiff.transforms.jacobian import hessian, jacfwd, jacobian, jacrev
from autodiff.transforms.simplify import simplify

__all__ = [
    "GradientError",
    "Graph",
    "RowSparse",
    "Tensor",
    "TraceError",
    "add",
    "array",
    "at",
    "check_grad",
    "check_laws",
    "checkpoint",
    "cond",
    "custom_vjp",
    "expand",
    "explain",
    "grad",
    "hessian",
    "inline",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "nn",
    "one",
    "random",
    "register",
    "scan",
    "simplify",
    "stop_gradient",
    "systolic",
    "trace",
    "tree",
    "user_line",
    "value_and_grad",
    "vjp",
    "vmap",
    "zero",
]
