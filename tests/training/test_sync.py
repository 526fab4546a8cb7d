import json
import threading

import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import load_file

import trainer
from trainer.cluster.session import connect
from trainer.links.frames import Connection
from trainer.order import Order
from trainer.run.folder import load_model
from trainer.worker.cost import passes

LINE = {
    "init": lambda rng, schema: {"w": np.zeros(()), "b": np.zeros(())},
    "predict": lambda p, row: p["w"] * row["x"] + p["b"],
    "loss": lambda p, row: (p["w"] * row["x"] + p["b"] - row["y"]) ** 2,
}


def line(x, y, **data):
    return {
        "data": {"train": pa.table({"x": x, "y": y} | data), "target": "y", "task": "regression", "validation": 0},
        "model": LINE,
        "optimizer": {"type": "sgd", "lr": 0.1, "schedule": "constant"},
        "training": {"epochs": 30, "batch_size": len(x), "precision": "float64"},
    }


def test_ray_workers_end_at_the_same_parameters_at_any_count_and_repeat_their_bits(everything, parameters, tmp_path):
    def run(name, *overrides):
        return trainer.train(everything, [f"output={tmp_path / name}", *overrides], show=False)

    alone = run("alone", "cluster.workers=1")
    assert alone.summary["steps"] == 336
    with connect(None, 5, {}, ["trainer.member"]):
        runs = {workers: run(f"on-{workers}", f"cluster.workers={workers}") for workers in (2, 3, 5)}
        again = run("again", "cluster.workers=3")
        runs["servers"] = run("servers", "cluster.workers=2", "cluster.servers=3")
    for other in runs.values():
        np.testing.assert_allclose(parameters(other.path), parameters(alone.path), rtol=0, atol=1e-9)
        for split in ("train", "validation"):
            assert other.summary["metrics"][split] == pytest.approx(alone.summary["metrics"][split], abs=1e-9)
    assert parameters(again.path).tobytes() == parameters(runs[3].path).tobytes()


@pytest.mark.parametrize("layout", ["b b", "bb b bbb", "ww s ws"])
def test_several_hosts_learn_what_one_worker_does(everything, train, parameters, layout):
    alone, spread = train(everything), train(everything, layout=layout)
    np.testing.assert_allclose(parameters(spread.path), parameters(alone.path), rtol=0, atol=1e-9)
    for split in ("train", "validation"):
        assert spread.summary["metrics"][split] == pytest.approx(alone.summary["metrics"][split], abs=1e-9)


@pytest.mark.parametrize("rows, layout", [(101, "b"), (1001, "bbb"), (2, "bbbb"), (2, "b b b")])
def test_full_batch_descent_follows_numpy_step_for_step(train, rows, layout):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=rows), rng.uniform(0, 3, rows)
    y = 3 * x - 1 + rng.normal(size=rows)
    run = train(line(x, y, weight=weights), "data.weight=weight", layout=layout)
    w, b, losses = 0.0, 0.0, []
    for _ in range(30):
        error = w * x + b - y
        losses.append(np.average(error**2, weights=weights))
        w, b = w - 0.1 * np.average(2 * error * x, weights=weights), b - 0.1 * np.average(2 * error, weights=weights)
    history = [json.loads(text) for text in (run.path / "history.jsonl").read_text().splitlines()]
    np.testing.assert_allclose([epoch["train_loss"] for epoch in history], losses, rtol=1e-10)
    saved = load_file(run.path / "model.safetensors")
    np.testing.assert_allclose([saved["w"], saved["b"]], [w, b], rtol=1e-12)


@pytest.mark.parametrize("layout", ["b", "bb b"])
def test_sparse_adam_with_clipping_follows_numpy(train, layout):
    """Repeated rows add before the update, the norm is the whole gradient's, and untouched rows do not move."""
    rng, rows = np.random.default_rng(1), 203
    ids, y, first = rng.integers(0, 70, (rows, 2)), rng.normal(size=rows), rng.normal(size=(90, 3))
    model = {
        "init": lambda rng, schema: {"table": first, "v": np.ones(3)},
        "predict": lambda p, row: (p["table"][row["x"].astype(int)] * p["table"][row["z"].astype(int)]) @ p["v"],
        "loss": lambda p, row: (model["predict"](p, row) - row["y"]) ** 2,
    }
    config = line(ids[:, 0] + 0.5, y, z=ids[:, 1] + 0.5) | {"model": model}
    config["optimizer"] = {"type": "adam", "lr": 0.05, "schedule": "constant", "clip_norm": 3}
    run = train(config, "training.batch_size=16", "training.epochs=2", layout=layout)

    order, step = Order(rows, 16, 0), 0
    table, v = ([x.copy(), 0 * x, 0 * x] for x in (first, np.ones(3)))
    turn, lane = np.divmod(np.arange(rows, dtype=np.int32), np.int32(order.lanes))
    for epoch in range(2):
        for batch in np.split(order.row(lane, order.round_at(np.int32(epoch), lane, turn)), range(16, rows, 16)):
            step, (left, right) = step + 1, table[0][ids[batch].T]
            slope = (2 * ((left * right) @ v[0] - y[batch]) / len(batch))[:, None]
            by_table, by_v = np.zeros_like(first), (slope * left * right).sum(0)
            np.add.at(by_table, ids[batch].T, [slope * right * v[0], slope * left * v[0]])
            scale = min(1, 3 / np.sqrt((by_table**2).sum() + (by_v**2).sum()))
            for (value, mean, square), g, at in ((table, by_table, np.unique(ids[batch])), (v, by_v, ...)):
                mean[at] = 0.9 * mean[at] + 0.1 * scale * g[at]
                square[at] = 0.999 * square[at] + 0.001 * (scale * g[at]) ** 2
                value[at] -= 0.05 * mean[at] / (1 - 0.9**step) / (np.sqrt(square[at] / (1 - 0.999**step)) + 1e-8)
    saved = load_file(run.path / "model.safetensors")
    np.testing.assert_allclose(saved["table"], table[0], atol=1e-10)
    np.testing.assert_allclose(saved["v"], v[0], atol=1e-10)


def test_a_gradient_computed_in_several_passes_is_the_same(everything, train, parameters, monkeypatch):
    no_bags = "data.features={}", "data.ignore=[words]", "training.batch_size=301"
    whole = train(everything, *no_bags)
    monkeypatch.setattr("trainer.worker.cost.CACHE_BYTES", 0)
    assert passes(load_model(whole.path), 151) > 2
    in_passes = train(everything, *no_bags, layout="bb")
    np.testing.assert_allclose(parameters(in_passes.path), parameters(whole.path), rtol=0, atol=1e-9)


def test_threads_within_a_worker_change_nothing(everything, train, parameters):
    large = "model.hidden=[200, 100]", "training.batch_size=501", "training.epochs=3"
    alone, helped = train(everything, *large), train(everything, *large, "cluster.cpus_per_worker=2")
    assert "autodiff helper" in [thread.name for thread in threading.enumerate()]
    np.testing.assert_allclose(parameters(helped.path), parameters(alone.path), rtol=0, atol=1e-9)


def test_a_host_sends_no_more_for_having_more_workers(everything, train, monkeypatch):
    sent, send = [], Connection.send
    monkeypatch.setattr(Connection, "send", lambda *args: sent.extend(x.nbytes for x in args[2]) or send(*args))
    totals = []
    for layout in ("b b", "bbb bbb"):
        train(everything, "data.validation=0", "model.hidden=[100]", layout=layout)
        totals.append(sum(sent) - sum(totals))
    assert 0 < totals[1] < 1.05 * totals[0]


def test_a_row_of_no_weight_adds_nothing_even_where_its_loss_is_nan(train):
    x = np.linspace(-1, 3, 41)[np.arange(41) != 10]
    model = {"init": lambda rng, schema: {"w": np.zeros(())}, "predict": lambda p, row: p["w"] * np.log(row["x"])}
    config = line(x, 2 * np.log(abs(x)), weight=1.0 * (x > 0)) | {"model": model}
    run = train(config, "data.weight=weight", "optimizer.lr=0.5")
    assert load_file(run.path / "model.safetensors")["w"] == pytest.approx(2)


def test_early_stopping_keeps_the_best_model(everything, train):
    noisy = ["optimizer.lr=0.3", "optimizer.schedule=constant", "training.epochs=200", "training.early_stopping=3"]
    run = train(everything, *noisy, layout="bb")
    history = [json.loads(text) for text in (run.path / "history.jsonl").read_text().splitlines()]
    losses = [epoch["validation_loss"] for epoch in history]
    assert len(losses) == np.argmin(losses) + 4 < 200
    assert run.summary["best_step"] == history[np.argmin(losses)]["step"]
    assert run.summary["metrics"]["validation"]["loss"] == min(losses)
    assert trainer.load(run.path).evaluate(everything["data"]["validation"])["loss"] == pytest.approx(min(losses))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(train, tmp_path, mode):
    x = np.linspace(-1, 1, 50)
    overrides = ["optimizer.lr=1e4", "training.epochs=500", "checkpoint.every_steps=10", f"training.mode={mode}"]
    with pytest.raises(trainer.RunError, match=r"NaN or infinite at step \d\d\b.*optimizer.lr"):
        train(line(x, 2 * x), *overrides, layout="bb")
    parts = list(tmp_path.glob("*/checkpoints/*/part-*"))
    assert parts and all(np.isfinite(x).all() for part in parts for x in load_file(part).values())
    assert json.loads(next(tmp_path.glob("*/summary.json")).read_text())["state"] == "failed"


def test_an_error_in_a_ray_worker_reaches_the_user_and_is_not_retried(tmp_path):
    model = {"init": lambda rng, schema: np.zeros(5), "predict": lambda p, row: p[row["x"].astype(int)]}
    config = line(np.arange(60) % 7 + 0.5, np.arange(60.0)) | {"model": model, "cluster": {"workers": 2}}
    with pytest.raises(trainer.RunError, match=r"index [56] is out of bounds for an axis of size 5"):
        trainer.train(config | {"output": tmp_path}, show=False)
    assert json.loads((tmp_path / "summary.json").read_text())["restarts"] == 0
