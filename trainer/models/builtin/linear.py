"""Linear, logistic or softmax regression. With `numeric: auto` each number gets a piecewise-linear curve too."""

import numpy as np

from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.models import Row
from trainer.models.embeddings import embed, init_embed
from trainer.models.layers import Params


def init(rng: np.random.Generator, schema: Schema) -> Params:
    params = {"bias": np.zeros(schema.outputs), "effects": init_embed(rng, schema, schema.outputs, scale=0)}
    return params | ({"weight": np.zeros((schema.width, schema.outputs))} if schema.width else {})


def predict(params: Params, row: Row) -> Array:
    effects = sum(block.sum(0) for block in embed(params["effects"], row).values())
    return (row.numbers @ params["weight"] if "weight" in params else 0) + effects + params["bias"]
