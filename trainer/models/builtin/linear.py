"""Linear, logistic or softmax regression."""

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.layers import Params, dense, embed, init_dense, init_embed, numeric, numeric_widths


def init(rng: np.random.Generator, schema: Schema) -> Params:
    weights = init_dense(rng, numeric_widths(schema), schema.outputs, gain=0)
    return weights | {"effects": init_embed(rng, schema, schema.outputs, scale=0)}


def predict(params: Params, row: Row) -> Array:
    return dense(params, numeric(row)) + sum(block.sum(0) for block in embed(params["effects"], row).values())
