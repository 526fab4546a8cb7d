"""A deep and cross network (DCN V2, Wang and others, 2021): low-rank cross layers beside a perceptron."""

from collections.abc import Sequence

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row, layers
from trainer.models.layers import Params, dense, embed, init_dense, init_embed, init_network, network, numeric

RANK = 64


def init(
    rng: np.random.Generator,
    schema: Schema,
    hidden: Sequence[int] = (256, 128),
    embedding_dim: int = 16,
    cross_layers: int = 2,
) -> Params:
    blocks = layers.input_widths(schema, embedding_dim)
    size = sum(width for name, width in blocks.items() if name != "bins")
    rank = min(RANK, size)
    return {
        "cross": [init_network(rng, size, [rank, size]) for _ in range(cross_layers)],
        "head": init_dense(rng, size, schema.outputs),
        "layers": init_network(rng, blocks, [*hidden, schema.outputs]),
        "embeddings": init_embed(rng, schema, embedding_dim),
    }


def predict(params: Params, row: Row, dropout: float = 0) -> Array:
    blocks = numeric(row) | embed(params["embeddings"], row)
    x = first = np.concatenate([block.ravel() for name, block in blocks.items() if name != "bins"])
    for down, up in params["cross"]:
        x = first * dense(up, dense(down, x)) + x
    return dense(params["head"], x) + network(params["layers"], blocks, dropout)
