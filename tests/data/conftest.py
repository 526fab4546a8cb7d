import itertools

import numpy as np
import pandas as pd
import pytest

from trainer.config import DataConfig
from trainer.data import batches, prepare


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a new file."""
    numbers = itertools.count()

    def save(content, name=None):
        path = tmp_path / (name or f"{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def fit():
    def fit(train, seed=0, encoder=None, precision="float64", **settings):
        data = DataConfig(train=train, **{"target": "y", "validation": 0} | settings)
        return prepare(data, seed=seed, precision=precision, encoder=encoder)

    return fit


@pytest.fixture
def encode():
    """The rows of a small source, as prediction sees them."""

    def encode(dataset, source, labelled=False):
        ((rows, _),) = batches(dataset.encoder, source, labelled=labelled)
        return rows

    return encode


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("trainer.data.read.lines.BLOCK_BYTES", 1000)
    monkeypatch.setattr("trainer.data.read.chunk.CHUNK_CELLS", 300)
    monkeypatch.setattr("trainer.data.read.chunk.ENOUGH_ROWS", 30)


@pytest.fixture
def shop():
    rng, rows = np.random.default_rng(0), 80
    return pd.DataFrame(
        {
            "amount": (rng.random(rows) * 5000 - 300).round(2),
            "visits": rng.integers(0, 4000, rows),
            "rate": np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows).round(3)),
            "city": rng.choice(["São Paulo", "Köln", "Paris, TX", "NA", 'The "Hub"', "two\nlines"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "member": rng.choice([True, False], rows),
            "zip": rng.choice(["00712", "712", "02134"], rows),
            "y": rng.choice(["yes", "no"], rows),
        }
    )
