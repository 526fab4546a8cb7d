"""A convolutional network on image columns: 3 by 3 convolutions, each with pooling, then a perceptron.

Any other columns join at the perceptron.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

import autodiff as ad
from autodiff.tensor import Array
from trainer.data.rows import Schema
from trainer.errors import InputError
from trainer.models import Row
from trainer.models.embeddings import embed, embedded_widths, init_embed
from trainer.models.layers import Params, init_network, network, uniform


def images(schema: Schema) -> dict[str, tuple[int, ...]]:
    """The (height, width, channels) of each vector column with two or three axes."""
    return {name: (*shape, 1)[:3] for name, (_, shape) in schema.numbers.items() if len(shape) in (2, 3)}


def init(
    rng: np.random.Generator,
    schema: Schema,
    channels: Sequence[int] = (16, 32),
    hidden: Sequence[int] = (128,),
    embedding_dim: int = 8,
) -> Params:
    shapes = images(schema)
    if not shapes:
        raise InputError("model.type cnn needs an image: set data.features.COLUMN to {type: vector, shape: [28, 28]}.")
    filters = [
        [
            {"kernel": uniform(rng, (3, 3, inputs, outputs), 1 / math.sqrt(9 * inputs)), "bias": np.zeros(outputs)}
            for inputs, outputs in itertools.pairwise([shape[2], *channels])
        ]
        for shape in shapes.values()
    ]
    sizes = embedded_widths(schema, embedding_dim)
    for i, (layers, shape) in enumerate(zip(filters, shapes.values(), strict=True)):
        sizes[f"image{i}"] = convolve(layers, np.zeros(shape)).size
    if others := sum(math.prod(span.shape) for name, span in schema.numbers.items() if name not in shapes):
        sizes["numbers"] = others
    return {
        "filters": filters,
        "layers": init_network(rng, sizes, [*hidden, schema.outputs]),
        "embeddings": init_embed(rng, schema, embedding_dim),
    }


def convolve(layers: list[Params], x: Array) -> Array:
    for layer in layers:
        x = ad.nn.max_pool(ad.nn.conv2d(x, layer["kernel"]), (min(x.shape[0], 2), min(x.shape[1], 2)))
        x = ad.nn.relu(x + layer["bias"])  # the same as before pooling, on a quarter of the elements
    return x


def predict(params: Params, row: Row, dropout: float = 0) -> Array:
    shapes, blocks = images(row.schema), embed(params["embeddings"], row)
    for i, (name, shape) in enumerate(shapes.items()):
        blocks[f"image{i}"] = ad.nn.dropout(convolve(params["filters"][i], row[name].reshape(shape)), dropout)
    if others := [row[name].ravel() for name in row.schema.numbers if name not in shapes]:
        blocks["numbers"] = np.concatenate(others)
    return network(params["layers"], blocks, dropout)
