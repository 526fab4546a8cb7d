"""A factorization machine (Rendle, 2010): a linear model, plus the dot product of every pair of columns' vectors.

On a user column and an item column it is matrix factorisation with biases.
"""

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.builtin import linear
from trainer.models.embeddings import SCALE, embed, init_embed, with_noise
from trainer.models.layers import Blocks, Params, uniform


def init(rng: np.random.Generator, schema: Schema, embedding_dim: int = 8) -> Params:
    params: Params = {"linear": linear.init(rng, schema), "embeddings": init_embed(rng, schema, embedding_dim)}
    if schema.numbers:
        params["factors"] = uniform(rng, (schema.width, embedding_dim), SCALE)
    if schema.outputs > 1:  # each class weighs the factors in its own way
        params["classes"] = uniform(rng, (embedding_dim, schema.outputs), 1)
    return params


def interactions(params: Params, row: Row, vectors: Blocks, noise: float) -> Array:
    """The sum over all pairs, as half of the square of the sum less the sum of the squares."""
    vectors = with_noise(vectors, noise * (2 / max(len(row.categories), 2)) ** 0.5)  # more pairs, so less on each
    total = sum(block.sum(0) for block in vectors.values())
    # A bag's squares stay in: they hold the pairs within the bag.
    squares = sum((block**2).sum(0) for name, block in vectors.items() if name != "bags")
    if "factors" in params:
        total = total + row.numbers @ params["factors"]
        squares = squares + row.numbers**2 @ params["factors"] ** 2
    pairs: Array = (total**2 - squares) / 2
    return pairs @ params["classes"] if "classes" in params else pairs.sum()


def predict(params: Params, row: Row, embedding_noise: float = 0) -> Array:
    vectors = embed(params["embeddings"], row)
    return linear.predict(params["linear"], row) + interactions(params, row, vectors, embedding_noise)
