"""A learned vector for each column: a category's row of a table, a bag's pooled rows, a number's point on a curve."""

import numpy as np

import autodiff as ad
from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models.layers import Blocks, Params, uniform
from trainer.models.row import Row

SCALE = 0.02
MAX_BINS = 128  # for one column
MAX_TOTAL_BINS = 2048  # for all columns, so that wide files stay quick
MIN_BINS = 8
ROWS_PER_BIN = 64


def bin_edges(schema: Schema) -> dict[int, np.ndarray]:
    """For each position in `row.numbers` that gets a curve, the edges of its bins. Only `numeric: auto` gives any."""
    columns = {schema.numbers[name].start: edges for name, edges in schema.quantiles.items() if len(edges) > 2}
    most = min(MAX_BINS, MAX_TOTAL_BINS // max(len(columns), 1), schema.rows // ROWS_PER_BIN)
    if most < MIN_BINS:
        return {}
    picks = {at: np.linspace(0, len(edges) - 1, min(most + 1, len(edges))).round() for at, edges in columns.items()}
    return {at: np.array(columns[at])[chosen.astype(int)] for at, chosen in picks.items()}


def embedded_widths(schema: Schema, dim: int) -> dict[str, int]:
    """The size of each block of `embed`."""
    counts = {"curves": len(bin_edges(schema)), "categories": len(schema.categories), "bags": len(schema.bags)}
    return {name: count * dim for name, count in counts.items() if count}


def init_embed(rng: np.random.Generator, schema: Schema, dim: int, scale: float = SCALE) -> Params:
    """All categorical columns share one table, end to end, so that a row needs one lookup."""
    tables: Params = {"bags": [uniform(rng, (rows, dim), scale) for rows in schema.bags.values()]}
    if schema.categories:
        tables["categories"] = uniform(rng, (sum(schema.categories.values()), dim), scale)
    if columns := bin_edges(schema):
        tables["curves"] = uniform(rng, (len(columns), max(map(len, columns.values())) - 1, dim), scale)
    return tables


def embed(tables: Params, row: Row) -> Blocks:
    """Blocks of shape (columns, dim)."""
    blocks = {}
    if "curves" in tables:
        blocks["curves"] = np.einsum("cb,cbd->cd", _filled_bins(row), tables["curves"])
    if "categories" in tables:
        blocks["categories"] = tables["categories"][table_rows(row)]
    if row.bags:
        blocks["bags"] = np.stack([ad.nn.embedding_bag(*pair) for pair in zip(tables["bags"], row.bags, strict=True)])
    return blocks


def table_rows(row: Row) -> Array:
    """Where the row's categories are in a table that holds all the columns' categories."""
    return row.categories + np.cumsum([0, *row.schema.categories.values()])[:-1]


def _filled_bins(row: Row) -> Array:
    """How far each number has filled each of its quantile bins, from -1/2 to 1/2.

    A linear function of these is any piecewise-linear curve of the number (Gorishniy and others, 2022).
    """
    columns = bin_edges(row.schema)
    middles, slopes = np.zeros((2, len(columns), max(map(len, columns.values())) - 1), row.numbers.dtype)
    for i, edges in enumerate(columns.values()):
        middles[i, : len(edges) - 1] = (edges[1:] + edges[:-1]) / 2
        slopes[i, : len(edges) - 1] = 1 / np.maximum(np.diff(edges), 1e-12)
    return np.clip((row.numbers[np.array(list(columns))][:, None] - middles) * slopes, -0.5, 0.5)


def with_noise(blocks: Blocks, bound: float) -> Blocks:
    """In training, adds up to ±bound to the categories' vectors. It drowns what the few rows of a rare one teach."""
    if not bound or "categories" not in blocks or (key := ad.random.next_key()) is None:
        return blocks
    vectors = blocks["categories"]
    return blocks | {"categories": vectors + (ad.random.uniform(key, vectors.shape) - 0.5) * (2 * bound)}


def rarity(row: Row) -> Array:
    """Each category's rank by frequency, which is its index, on a log scale. Index 0, the unseen, ranks last."""
    sizes = np.array(list(row.schema.categories.values()), row.numbers.dtype)
    ranks = np.where(row.categories == 0, sizes, row.categories.astype(sizes.dtype))
    return (np.log(ranks / sizes) + 1) / 3
