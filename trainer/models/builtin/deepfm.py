"""DeepFM (Guo and others, 2017): a factorization machine and a perceptron on the same embeddings."""

from collections.abc import Sequence

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.builtin import fm, linear
from trainer.models.embeddings import embed, embedded_widths, with_noise
from trainer.models.layers import Params, init_network, network


def init(
    rng: np.random.Generator, schema: Schema, hidden: Sequence[int] = (256, 128), embedding_dim: int = 8
) -> Params:
    layers = init_network(
        rng, {"numbers": schema.width} | embedded_widths(schema, embedding_dim), [*hidden, schema.outputs]
    )
    return fm.init(rng, schema, embedding_dim) | {"layers": layers}


def predict(params: Params, row: Row, dropout: float = 0, embedding_noise: float = 0) -> Array:
    vectors = embed(params["embeddings"], row)
    deep = network(params["layers"], {"numbers": row.numbers} | with_noise(vectors, embedding_noise), dropout)
    return linear.predict(params["linear"], row) + fm.interactions(params, row, vectors, embedding_noise) + deep
