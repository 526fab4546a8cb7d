"""`trainer.train`, `resume` and `load`, as a program calls them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import autodiff
import trainer
from trainer import atomic, config, cores


@pytest.fixture
def churn(tmp_path, monkeypatch, write_churn):
    monkeypatch.chdir(tmp_path)
    return write_churn(tmp_path)


def test_every_kind_of_frame_gives_the_same_model_and_comes_back_as_itself(churn):
    frame, found = pd.read_csv("churn.csv"), []
    for kind, rows in {pd.DataFrame: frame, pl.DataFrame: pl.from_pandas(frame), pa.Table: pa.table(frame)}.items():
        keys = {"data": {"train": rows, "target": "left"}, "model": {"type": "linear"}}
        predictions = trainer.load(trainer.train(keys, ["training.epochs=2"], show=False)).predict(rows)
        assert isinstance(predictions, kind)
        found.append(pa.table(predictions)["probability"].to_pylist())
    assert found[0] == found[1] == found[2]


def test_a_wrong_call_says_what_is_expected(churn):
    for arguments, message in [
        ([pd.DataFrame()], "A config is a path or a dict"),
        ([churn, "training.epochs=1"], "Overrides are a list"),
        ([churn, {"training.epochs": 1}], "Overrides are a list"),
        ([config.load(churn), ["training.epoch=1"]], "Did you mean training.epochs"),
        ([config.load(churn), ["training.epochs=0"]], "greater than or equal to 1"),
    ]:
        with pytest.raises(trainer.InputError, match=message):
            trainer.train(*arguments)


def test_a_model_whose_checkpoints_are_gone_is_not_trained_over(churn):
    run = trainer.train(churn, show=False)
    shutil.rmtree(run.path / "checkpoints")
    kept = {name: (run.path / name).read_bytes() for name in ("model.safetensors", "summary.json", "history.jsonl")}
    with pytest.raises(trainer.InputError, match=r"model\.init_from"):
        trainer.resume(run, ["training.epochs=1"], show=False)
    assert kept == {name: (run.path / name).read_bytes() for name in kept}


def test_validation_rows_may_move_but_not_change(churn):
    frame = pd.read_csv("churn.csv")
    frame[:100].to_csv("held.csv", index=False)
    run = trainer.train(churn, ["data.validation=held.csv"], show=False)
    shutil.move("held.csv", "moved.csv")
    assert trainer.resume(run, ["data.validation=moved.csv", "training.epochs=6"], show=False).summary["steps"] == 114
    frame[100:200].to_csv("moved.csv", index=False)
    with pytest.raises(trainer.InputError, match="has changed"):
        trainer.resume(run, ["training.epochs=7"], show=False)


def test_a_failed_start_removes_only_its_own_files(churn, tmp_path):
    def init(rng, schema):
        (tmp_path / "out" / "notes.txt").write_text("mine")
        raise ValueError

    keys = {"data": {"train": "churn.csv", "target": "left"}, "output": "out"}
    with pytest.raises(trainer.InputError):
        trainer.train(keys | {"model": {"init": init, "predict": lambda params, row: 0}}, show=False)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["notes.txt"]


def test_a_folder_left_by_a_kill_before_the_config_was_saved_is_used_again(churn, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".lock").touch()
    (tmp_path / "out" / "status.json").write_text('{"run": "killed"}')
    trainer.train(churn, ["output=out"], show=False)
    assert json.loads((tmp_path / "out" / "status.json").read_text())["run"] != "killed"


def test_a_poor_fit_an_early_stop_and_an_idle_resumption_are_explained(churn, capsys):
    pd.DataFrame({"x": range(20), "y": [0.5 * x for x in range(20)]}).to_csv("line.csv", index=False)
    model = {"init": lambda rng, schema: 0.0, "predict": lambda params, row: 1e6 * params * row["x"]}
    trainer.train({"data": {"train": "line.csv", "target": "y"}, "model": model}, ["training.early_stopping=2"])
    trainer.resume(trainer.train(churn, show=False), ["training.max_steps=1000"])
    said = capsys.readouterr().err
    for words in ("only 2 held-out rows", "Stopped early", "worse than their mean", "No step is left"):
        assert said.count(words) == 1, said


def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path):
    (tmp_path / "private").touch(0o640)
    (tmp_path / "link").symlink_to("private")
    atomic.replace_text(tmp_path / "link", "new")
    with pytest.raises(KeyError), atomic.replacing(tmp_path / "private") as draft:
        draft.write_text("half")
        raise KeyError
    assert ((tmp_path / "private").read_text(), (tmp_path / "private").stat().st_mode & 0o777) == ("new", 0o640)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "private"]


def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "QUOTA", tmp_path / "cpu.max")
    for text, expected in {"250000 100000\n": 3, "10000 100000\n": 1, "max 100000\n": 64}.items():
        cores.QUOTA.write_text(text)
        assert cores.usable_cores() == expected


@pytest.mark.parametrize("package", [autodiff, autodiff.nn, trainer], ids=lambda package: package.__name__)
def test_public_names_are_documented(package):
    public = {name: getattr(package, name) for name in package.__all__}
    assert not [name for name, value in public.items() if not value.__doc__]


def test_the_pages_example_runs(churn):
    names = {}
    exec((Path(__file__).parents[2] / "docs" / "python.md").read_text().split("```")[1].removeprefix("python"), names)
    assert names["run"].summary["metrics"]["validation"]["auc"] > 0.9


@pytest.mark.parametrize("place", ["plain", "checkpoint", "scan"])
def test_a_resumed_run_keeps_a_custom_derivative(churn, place):
    @autodiff.custom_vjp
    def rounded(x, steps):
        return np.round(x * steps) / steps

    rounded.defvjp(lambda x, steps: (rounded(x, steps), None), lambda _, cotangent: (cotangent, None))

    def logit(w, x):
        return rounded(w, 8 + 0 * x) * x

    ways = {
        "plain": logit,
        "checkpoint": autodiff.checkpoint(logit),
        "scan": lambda w, x: autodiff.scan(lambda total, y: (total + logit(w, y), None), 0 * x, np.stack([x, x]))[0],
    }
    keys = {
        "data": {"train": "churn.csv", "target": "left", "validation": 0},
        "model": {"init": lambda rng, schema: 0.0, "predict": lambda w, row: ways[place](w, row["tenure"])},
        "optimizer": {"schedule": "constant"},
    }
    whole, part = (trainer.train(keys, [f"training.epochs={epochs}"], show=False) for epochs in (4, 1))
    resumed = trainer.resume(part, ["training.epochs=4"], show=False)
    assert trainer.load(resumed).parameters["params"] == trainer.load(whole).parameters["params"] > 0.3


def test_a_run_that_did_not_finish_still_gives_its_model(churn):
    run = trainer.train(churn, show=False)
    expected = trainer.load(run).evaluate("churn.csv")
    (run.path / "model.safetensors").unlink()  # as before the end
    with pytest.raises(trainer.InputError, match=r"training\.max_steps=1"):
        trainer.load(run)
    assert trainer.load(trainer.resume(run, ["training.max_steps=1"], show=False)).evaluate("churn.csv") == expected


def test_options_may_be_any_objects(churn):
    def init(rng, schema, table, folder, marker):
        return table[0, 0]

    options = {"table": np.ones((1000, 200)), "folder": churn.parent, "marker": object()}
    model = {"init": init, "predict": lambda w, row: w * row["tenure"], "options": options}
    run = trainer.train({"data": {"train": "churn.csv", "target": "left"}, "model": model}, ["training.epochs=1"])
    assert trainer.resume(run, ["training.epochs=2"]).summary["samples"] == 2 * 540
