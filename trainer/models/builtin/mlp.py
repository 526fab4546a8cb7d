"""A multilayer perceptron on the numbers and the categories' embeddings."""

from collections.abc import Sequence

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.layers import Params, embed, init_embed, init_network, input_widths, network, numeric


def init(
    rng: np.random.Generator, schema: Schema, hidden: Sequence[int] = (256, 128), embedding_dim: int = 16
) -> Params:
    return {
        "layers": init_network(rng, input_widths(schema, embedding_dim), [*hidden, schema.outputs]),
        "embeddings": init_embed(rng, schema, embedding_dim),
    }


def predict(params: Params, row: Row, dropout: float = 0) -> Array:
    return network(params["layers"], numeric(row) | embed(params["embeddings"], row), dropout)
