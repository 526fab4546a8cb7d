import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import trainer
from trainer.export import export

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_model_of_ones_own_finds_its_line():
    (section,), (code,) = blocks("models.md", "yaml"), blocks("models.md", "python")
    Path("regression.py").write_text(code)
    x = np.linspace(-1, 1, 200)
    keys = {"data": {"train": pd.DataFrame({"x": x, "y": 3 * x + 2}), "target": "y"}} | yaml.safe_load(section)
    found = trainer.load(trainer.train(keys, show=False).path).parameters
    assert [found["w"], found["b"]] == pytest.approx([3, 2], abs=0.01)


def test_the_ways_of_serving_agree():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(600), "tenure": rng.integers(30, size=600), "plan": ["basic", "pro"] * 300})
    frame["left"] = frame["tenure"] + rng.normal(0, 5, 600) < 10
    frame.to_csv("new.csv", index=False)
    frame.to_csv("labelled.csv", index=False)
    frame.to_parquet("huge.parquet")
    data = {"train": frame, "target": "left", "ignore": ["id"]}
    export(trainer.train({"data": data, "output": "runs/churn"}, ["training.epochs=2"], show=False).path, "churn.onnx")
    names = {"frame": frame}
    exec("".join(blocks("serving.md", "python")), names)
    expected = names["model"].predict([{"tenure": 3, "plan": "basic"}, {"tenure": None, "plan": None}])
    assert names["probability"].tolist() == pytest.approx([row["probability"] for row in expected], rel=1e-5)
