"""NumPy's functions on traced values, composed from the primitives."""

from collections.abc import Callable
from typing import Any

from autodiff.numpy_api import arithmetic, indexing, joining, products, reductions, shapes
from autodiff.tensor import TraceError

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **arithmetic.FUNCTIONS,
    **indexing.FUNCTIONS,
    **joining.FUNCTIONS,
    **products.FUNCTIONS,
    **reductions.FUNCTIONS,
    **shapes.FUNCTIONS,
}


def implementation(function: Callable[..., Any]) -> Callable[..., Any]:
    if function not in FUNCTIONS:
        raise TraceError(f"np.{function.__name__} cannot be traced: write it with simpler NumPy functions")
    return FUNCTIONS[function]
