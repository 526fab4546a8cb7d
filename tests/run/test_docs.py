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
    (section, _), (code,) = blocks("models.md", "yaml"), blocks("models.md", "python")
    Path("regression.py").write_text(code)
    x = np.linspace(-1, 1, 200)
    keys = {"data": {"train": pd.DataFrame({"x": x, "y": 3 * x + 2}), "target": "y"}} | yaml.safe_load(section)
    found = trainer.load(trainer.train(keys, show=False).path).parameters
    assert [found["w"], found["b"]] == pytest.approx([3, 2], abs=0.01)


def test_the_recipe_for_curves_reaches_the_least_squares_answer():
    from scipy.optimize import curve_fit

    x = np.linspace(80, 760, 14)
    y = 240 * (1 - np.exp(-5.5e-4 * x)) + np.random.default_rng(0).normal(0, 0.1, len(x))
    pd.DataFrame({"x": x, "y": y}).to_csv("measurements.csv", index=False)
    Path("curve.py").write_text(
        "import numpy as np\n"
        "init = lambda rng, schema: {'a': 1, 'b': np.log(1e-4)}\n"
        "predict = lambda params, row: 500 * params['a'] * (1 - np.exp(-np.exp(params['b']) * row['x']))\n"
    )
    found = trainer.load(trainer.train(yaml.safe_load(blocks("models.md", "yaml")[1]), show=False)).parameters
    expected, _ = curve_fit(lambda x, a, b: a * (1 - np.exp(-b * x)), x, y, [240, 5.5e-4])
    assert [500 * found["a"], np.exp(found["b"])] == pytest.approx(expected, rel=1e-5)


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
