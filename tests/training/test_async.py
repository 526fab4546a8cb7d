import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import load_file

import trainer

ASYNC = "training.mode=async"


@pytest.mark.parametrize("layout, bound", [("bbb", 2), ("bbbbb", 1), ("b bb", 8), ("ww s w", 1)])
def test_every_row_is_applied_once_an_epoch_within_the_bound(train, layout, bound):
    """Each row pushes on a parameter of its own and on a shared one, and 1,001 rows make 143 whole batches."""
    model = {
        "init": lambda rng, schema: {"own": np.zeros(1001), "shared": np.zeros(40)},
        "predict": lambda p, row: p["own"][row["x"].astype(int)] + p["shared"].sum(),
        "loss": lambda p, row: -model["predict"](p, row),
    }
    table = pa.table({"x": np.arange(1001) + 0.5, "y": np.arange(1001) / 7})
    config = {
        "data": {"train": table, "target": "y", "validation": 0},
        "model": model,
        "optimizer": {"type": "sgd", "lr": 7, "schedule": "constant"},
        "training": {"epochs": 3, "batch_size": 7, "precision": "float64", "max_staleness": bound},
    }
    run = train(config, ASYNC, layout=layout)
    saved = load_file(run.path / "model.safetensors")
    np.testing.assert_allclose(saved["own"], 3)
    np.testing.assert_allclose(saved["shared"], 7 * 3 * 143)
    assert run.summary["samples"] == 3003 and run.summary["max_staleness"] <= bound


@pytest.mark.parametrize("layout", ["bbb", "b bb", "w ws"])
def test_with_no_staleness_allowed_it_is_sync(everything, train, parameters, layout):
    loose = "optimizer.clip_norm=1e6"  # async clips each share of a batch, and sync their sum
    sync, fresh = train(everything, loose), train(everything, loose, ASYNC, "training.max_staleness=0", layout=layout)
    np.testing.assert_allclose(parameters(fresh.path), parameters(sync.path), rtol=0, atol=1e-9)


def test_ray_workers_end_near_the_loss_of_sync(tmp_path):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(20_000, 8)), rng.integers(0, 200, 20_000)
    y = x[:, 0] * x[:, 1] + x[:, 2] + np.sin(group) + rng.logistic(size=len(x)) > 0
    table = pa.table({f"x{i}": x[:, i] for i in range(8)} | {"group": group.astype(str), "y": y})
    config = {
        "data": {"train": table, "target": "y", "numeric": "standard", "features": {"group": "categorical"}},
        "model": {"hidden": [64, 32]},
        "training": {"epochs": 10, "batch_size": 128},
    }
    sync = trainer.train(config, [f"output={tmp_path}/sync", "cluster.workers=1"], show=False).summary
    stale = trainer.train(config, [f"output={tmp_path}/async", "cluster.workers=3", ASYNC], show=False).summary
    assert stale["metrics"]["validation"]["loss"] < 1.02 * sync["metrics"]["validation"]["loss"]
    assert stale["max_staleness"] <= 8
