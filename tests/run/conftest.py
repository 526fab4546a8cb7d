import numpy as np
import pandas as pd
import pytest

from trainer import config, defaults, models
from trainer.data import prepare
from trainer.run import save_model

FEATURES = {
    "site": {"type": "hashed", "buckets": 50},
    "code": "categorical",
    "note": {"type": "text", "buckets": 64},
    "tags": {"type": "list", "buckets": 16},
    "image": {"type": "vector", "shape": [4, 4]},
}


@pytest.fixture
def frame():
    """A column of every type, with gaps."""
    rng, count = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(3, 2, count)),
            "town": rng.choice(["Zürich", "Oslo", "New York", "", "True"], count),
            "code": rng.choice(["3", "3.0", "007", " 7 ", "1.5"], count),
            "site": rng.choice(["a.com", "Ünï", "", "12.0", "FALSE"], count),
            "when": pd.to_datetime(rng.integers(-(10**8), 2 * 10**9, count), unit="s").where(rng.random(count) > 0.1),
            "note": rng.choice(["Good, very GOOD!", "ÉTÉ à 30°", "", "bad-ish  one", "..."], count),
            "tags": [rng.choice(["x", "y", "z"], rng.integers(3)).tolist() for _ in range(count)],
            "image": list(rng.normal(size=(count, 16))),
        }
    )
    return frame.assign(
        price=rng.normal(500, 50, count), sold=rng.random(count) < 0.3, kind=rng.choice([*"abc"], count)
    )


@pytest.fixture
def saved(frame, tmp_path):
    """Saves an untrained model with random parameters, and returns its folder."""

    def save(target="price", data=None, **model):
        ignore = [name for name in ("price", "sold", "kind") if name != target]
        data = data or {"train": frame, "ignore": ignore, "features": FEATURES}
        settings = config.load({"data": data | {"target": target, "validation": 0}, "model": model})
        encoder = prepare(settings.data, seed=0, precision="float32").encoder
        traced, params = models.build(defaults.settle(settings, encoder.schema), encoder.schema)
        rng = np.random.default_rng(0)
        params = [param + rng.normal(0, 0.03, param.shape).astype(np.float32) for param in params]
        save_model(tmp_path / "run", traced, params, encoder)
        return tmp_path / "run"

    return save
