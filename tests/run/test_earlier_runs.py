"""format-1/ stands for users' saved runs, so it is never made again: a new format gets a folder beside it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainer

SAVED = Path(__file__).with_name("format-1")
RECORDED = json.loads((SAVED / "recorded.json").read_text())


def test_format_1_predicts_what_it_did():
    found = [row["probability"] for row in trainer.load(SAVED).predict(RECORDED["rows"])]
    assert found == pytest.approx(RECORDED["after 2 epochs"], rel=1e-5)


def test_format_1_resumes_as_if_it_had_never_stopped(tmp_path):
    run = trainer.resume(shutil.copytree(SAVED, tmp_path / "run"), ["training.epochs=5"], show=False)
    found = [row["probability"] for row in trainer.load(run.path).predict(RECORDED["rows"])]
    assert found == pytest.approx(RECORDED["after 5 epochs"], rel=1e-4)


def test_a_few_new_rows_add_to_what_an_earlier_run_learned(tmp_path):
    rng = np.random.default_rng(0)
    x, shop = rng.uniform(-3, 3, 3100), rng.integers(20, size=3100)
    frame = pd.DataFrame({"x": x, "shop": shop.astype(str), "y": np.sin(2 * x) + shop % 3 + rng.normal(0, 0.1, 3100)})

    def rmse(name, rows, **model):
        data = {"train": rows, "test": frame[:1000], "target": "y", "features": {"shop": "categorical"}}
        keys = {"data": data, "model": {"hidden": [32]} | model, "output": tmp_path / name}
        return trainer.train(keys, show=False).summary["metrics"]["test"]["rmse"]

    earlier = rmse("monday", frame[1000:3000])
    assert rmse("tuesday", frame[3000:], init_from=tmp_path / "monday") < 1.2 * earlier < 0.25
