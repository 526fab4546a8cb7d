"""Dense layers, for the built-in models and your own. Each `init_x` makes the parameters of `x`."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.tensor import Array

Params = dict[str, Any]
Blocks = dict[str, Array]  # one input in several arrays, which saves joining them


def uniform(rng: np.random.Generator, shape: Sequence[int], bound: float) -> np.ndarray:
    """Numbers within ±bound. Drawn as float32 and scaled in place, since a table may take gigabytes."""
    if not bound:
        return np.zeros(shape, np.float32)
    values = rng.random(tuple(shape), np.float32)
    values -= 0.5
    values *= 2 * bound
    return values


def init_dense(rng: np.random.Generator, inputs: int | dict[str, int], outputs: int, gain: float = 1) -> Params:
    """`inputs` is a size, or that of each block."""
    bound = gain / math.sqrt(max(inputs if isinstance(inputs, int) else sum(inputs.values()), 1))
    if isinstance(inputs, int):
        return {"weight": uniform(rng, (inputs, outputs), bound), "bias": np.zeros(outputs)}
    weights = {name: uniform(rng, (size, outputs), bound) for name, size in inputs.items() if size}
    return {"weight": weights, "bias": np.zeros(outputs)}


def dense(layer: Params, x: Array | Blocks) -> Array:
    """Of blocks, it takes those that it has weights for."""
    if not isinstance(x, dict):
        return x @ layer["weight"] + layer["bias"]
    return sum(x[name].ravel() @ weight for name, weight in layer["weight"].items()) + layer["bias"]


def init_network(rng: np.random.Generator, inputs: int | dict[str, int], widths: Sequence[int]) -> list[Params]:
    sizes: list[Any] = [inputs, *widths]
    return [init_dense(rng, *pair) for pair in itertools.pairwise(sizes)]


def network(layers: list[Params], x: Array | Blocks, dropout: float) -> Array:
    """Dense layers with ReLU and dropout between them."""
    for layer in layers[:-1]:
        x = ad.nn.dropout(ad.nn.relu(dense(layer, x)), dropout)
    return dense(layers[-1], x)
