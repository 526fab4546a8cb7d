import numpy as np
import pytest

from autodiff.nn import Bag
from trainer import config, defaults, models
from trainer.data.rows import Bags, Rows, Schema, Span


@pytest.fixture
def schema():
    def make(task="regression", **changes):
        fields = {
            "numbers": {"x": Span(0, ()), "image": Span(1, (4, 4))},
            "categories": {"user": 5, "item": 4},
            "bags": {"words": 9},
            "quantiles": {"x": [-2.0, -0.5, 0.0, 2.0]},
        }
        return Schema(task, "y", 3 if task == "multiclass" else 1, 1000, **fields | changes)

    return make


@pytest.fixture
def build():
    def make(schema, **model):
        keys = {"data": {"train": "unused.csv", "target": "y"}, "model": model, "training": {"precision": "float64"}}
        return models.build(defaults.settle(config.load(keys), schema), schema)

    return make


@pytest.fixture
def rows():
    rng, count = np.random.default_rng(0), 600
    offsets = np.cumsum([0, *rng.integers(12, size=count)])
    words = Bags(offsets, rng.integers(9, size=offsets[-1], dtype=np.int32), rng.random(offsets[-1]))
    categories = rng.integers(4, size=(count, 2), dtype=np.int32)
    return Rows(rng.normal(size=(count, 17)), categories, {"words": words}, rng.normal(size=count), rng.random(count))


@pytest.fixture
def sample(rows):
    def make(i, task="regression"):
        offsets, indices, values = rows.bags["words"]
        target = {"regression": rows.target[i], "binary": np.float64(1), "multiclass": np.int32(2)}[task]
        return models.Sample(rows.numbers[i], rows.categories[i], (Bag(indices, values, *offsets[i : i + 2]),), target)

    return make
