import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import trainer
from trainer import config

CONFIGS = Path(__file__).parents[2] / "configs"
AT_LEAST = {
    "digits": ("accuracy", 0.96),
    "linear": ("auc", 0.98),
    "fm": ("r2", 0.8),
    "deepfm": ("auc", 0.72),
    "dcn": ("auc", 0.72),
    "cnn": ("accuracy", 0.96),
    "regression": ("r2", 0.99),
    "transformer": ("accuracy", 0.92),
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = shutil.copytree(CONFIGS, tmp_path_factory.mktemp("examples") / "configs", ignore=lambda *_: ["data"])
    runpy.run_path(str(folder / "make_data.py"), run_name="__main__")
    return folder


def train(examples, name, tmp_path):
    return trainer.train(config.load(examples / f"{name}.yaml", ["cluster.workers=1", f"output={tmp_path / 'run'}"]))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_each_example_learns_and_exports(examples, tmp_path, name):
    from trainer.export import export

    run, (metric, bar) = train(examples, name, tmp_path), AT_LEAST[name]
    assert run.summary["metrics"]["test"][metric] > bar
    export(run.path, tmp_path / "model.onnx")


def test_the_textbook_example_finds_the_least_squares_line(examples, tmp_path):
    found = trainer.load(train(examples, "regression", tmp_path).path).parameters
    x, y = np.loadtxt(examples / "data" / "line.csv", delimiter=",", skiprows=1).T
    np.testing.assert_allclose([found["w"], found["b"]], np.polyfit(x, y, 1), rtol=1e-4)
