"""A deep and cross network (DCN V2, Wang and others, 2021): low-rank cross layers beside a perceptron."""

from collections.abc import Sequence

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.embeddings import embed, embedded_widths, init_embed, with_noise
from trainer.models.layers import Params, dense, init_dense, init_network, network

RANK = 64


def init(
    rng: np.random.Generator,
    schema: Schema,
    hidden: Sequence[int] = (256, 128),
    embedding_dim: int = 8,
    cross_layers: int = 2,
) -> Params:
    size = schema.width + sum(embedded_widths(schema, embedding_dim).values())
    rank = min(RANK, size)
    return {
        "cross": [init_network(rng, size, [rank, size]) for _ in range(cross_layers)],
        "head": init_dense(rng, size, schema.outputs),
        "layers": init_network(rng, size, [*hidden, schema.outputs]),
        "embeddings": init_embed(rng, schema, embedding_dim),
    }


def predict(params: Params, row: Row, dropout: float = 0, embedding_noise: float = 0) -> Array:
    blocks = with_noise(embed(params["embeddings"], row), embedding_noise)
    x = first = np.concatenate([block.ravel() for block in (row.numbers, *blocks.values()) if block.size])
    for down, up in params["cross"]:
        x = first * dense(up, dense(down, x)) + x
    return dense(params["head"], x) + network(params["layers"], first, dropout)
