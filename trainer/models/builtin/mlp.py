"""A multilayer perceptron on the numbers and the columns' embeddings."""

from collections.abc import Sequence

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.embeddings import embed, embedded_widths, init_embed, rarity, table_rows, with_noise
from trainer.models.layers import Params, init_network, network


def init(
    rng: np.random.Generator,
    schema: Schema,
    hidden: Sequence[int] = (256, 128),
    embedding_dim: int = 8,
    wide: bool = False,
) -> Params:
    inputs = {"numbers": schema.width} | embedded_widths(schema, embedding_dim)
    params: Params = {"embeddings": init_embed(rng, schema, embedding_dim)}
    if wide and schema.categories:
        inputs["rarity"] = len(schema.categories)
        params["effects"] = np.zeros((sum(schema.categories.values()), schema.outputs), np.float32)
    return params | {"layers": init_network(rng, inputs, [*hidden, schema.outputs])}


def predict(params: Params, row: Row, dropout: float = 0, embedding_noise: float = 0) -> Array:
    inputs = {"numbers": row.numbers} | with_noise(embed(params["embeddings"], row), embedding_noise)
    if "effects" not in params:
        return network(params["layers"], inputs, dropout)
    direct = params["effects"][table_rows(row)].sum(0)
    return network(params["layers"], inputs | {"rarity": rarity(row)}, dropout) + direct
