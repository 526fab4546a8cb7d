"""Pieces that the built-in models share, and that your own may use. Each `init_x` makes the parameters of `x`."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models.row import Row

Params = dict[str, Any]

MAX_BINS = 48  # for one column
MAX_TOTAL_BINS = 2048  # for all columns, so that wide files stay quick
EMBEDDING_SCALE = 0.02


def uniform(rng: np.random.Generator, shape: Sequence[int], bound: float) -> np.ndarray:
    """Numbers within ±bound. Drawn as float32 and scaled in place, since a table may take gigabytes."""
    values = rng.random(tuple(shape), np.float32)
    values -= 0.5
    values *= 2 * bound
    return values


def width(schema: Schema) -> int:
    return sum(math.prod(span.shape) for span in schema.numbers.values())


def _bin_edges(schema: Schema) -> dict[int, np.ndarray]:
    """For each position in `row.numbers` that is worth cutting into bins, their edges."""
    columns = {schema.numbers[name].start: edges for name, edges in schema.quantiles.items() if len(edges) > 2}
    most = min(MAX_BINS, MAX_TOTAL_BINS // max(len(columns), 1))
    if most < 4:
        return {}
    picks = {at: np.linspace(0, len(edges) - 1, min(most + 1, len(edges))).round() for at, edges in columns.items()}
    return {at: np.array(columns[at])[chosen.astype(int)] for at, chosen in picks.items()}


def numeric_widths(schema: Schema) -> dict[str, int]:
    """The length of each block that `numeric` returns."""
    counts = [len(edges) - 1 for edges in _bin_edges(schema).values()]
    widths = {"numbers": width(schema), "bins": len(counts) * max(counts, default=0)}
    return {name: size for name, size in widths.items() if size}


def numeric(row: Row) -> dict[str, Array]:
    """The numbers, and with `numeric: auto` how far each has filled each of its quantile bins.

    A linear function of these is any piecewise-linear function of each number (Gorishniy and others, 2022).
    """
    blocks = {"numbers": row.numbers} if row.numbers.size else {}
    if columns := _bin_edges(row.schema):
        middles, slopes = np.zeros((2, len(columns), max(map(len, columns.values())) - 1), row.numbers.dtype)
        for i, edges in enumerate(columns.values()):
            middles[i, : len(edges) - 1] = (edges[1:] + edges[:-1]) / 2
            slopes[i, : len(edges) - 1] = 1 / np.maximum(np.diff(edges), 1e-12)
        values = row.numbers[np.array(list(columns))]
        blocks["bins"] = np.clip((values[:, None] - middles) * slopes, -0.5, 0.5).ravel()
    return blocks


def init_embed(rng: np.random.Generator, schema: Schema, dim: int, scale: float = EMBEDDING_SCALE) -> Params:
    """One table for all categorical columns, end to end, and one for each bag."""

    def table(rows: int) -> np.ndarray:
        return uniform(rng, (rows, dim), scale) if scale else np.zeros((rows, dim), np.float32)

    tables: Params = {"bags": [table(rows) for rows in schema.bags.values()]}
    return tables | ({"categories": table(sum(schema.categories.values()))} if schema.categories else {})


def embed(tables: Params, row: Row) -> dict[str, Array]:
    """A vector for each categorical column and each bag, as blocks of shape (columns, dim)."""
    blocks = {}
    if row.schema.categories:
        offsets = np.cumsum([0, *row.schema.categories.values()])[:-1]
        blocks["categories"] = tables["categories"][row.categories + offsets]
    if row.bags:
        blocks["bags"] = np.stack([ad.nn.embedding_bag(*pair) for pair in zip(tables["bags"], row.bags, strict=True)])
    return blocks


def input_widths(schema: Schema, dim: int) -> dict[str, int]:
    """The size of each block of `numeric(row) | embed(tables, row)`."""
    embedded = {"categories": len(schema.categories) * dim, "bags": len(schema.bags) * dim}
    return numeric_widths(schema) | {name: size for name, size in embedded.items() if size}


def init_dense(rng: np.random.Generator, inputs: int | dict[str, int], outputs: int, gain: float = 1) -> Params:
    """An input in several blocks gets a matrix for each, which saves joining them."""
    bound = gain / math.sqrt(max(inputs if isinstance(inputs, int) else sum(inputs.values()), 1))
    if isinstance(inputs, int):
        return {"weight": uniform(rng, (inputs, outputs), bound), "bias": np.zeros(outputs)}
    weights = {name: uniform(rng, (size, outputs), bound) for name, size in inputs.items()}
    return {"weight": weights, "bias": np.zeros(outputs)}


def dense(layer: Params, x: Array | dict[str, Array]) -> Array:
    if not isinstance(x, dict):
        return x @ layer["weight"] + layer["bias"]
    return sum(block.ravel() @ layer["weight"][name] for name, block in x.items()) + layer["bias"]


def init_network(rng: np.random.Generator, inputs: int | dict[str, int], widths: Sequence[int]) -> list[Params]:
    sizes: list[Any] = [inputs, *widths]
    return [init_dense(rng, *pair) for pair in itertools.pairwise(sizes)]


def network(layers: list[Params], x: Array | dict[str, Array], dropout: float) -> Array:
    """Dense layers with ReLU and dropout between them."""
    for layer in layers[:-1]:
        x = ad.nn.dropout(ad.nn.relu(dense(layer, x)), dropout)
    return dense(layers[-1], x)
