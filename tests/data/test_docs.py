"""The examples in docs/data.md run, and its limits are the code's."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from trainer import config
from trainer.cli import main
from trainer.config.data import MAX_BUCKETS
from trainer.data import limits, prepare

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text()


def example(language):
    (code,) = re.findall(rf"```{language}\n((?!python -m benchmarks).*?)```", PAGE, re.DOTALL)
    return code


@pytest.fixture(autouse=True)
def orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), 200
    columns = {
        "order": range(rows),
        "store": rng.integers(1, 5, rows),
        "customer": rng.choice(list("abcdefghijklmnopqrst"), rows),
        "day": [f"{day}/01/2024" for day in rng.integers(1, 31, rows)],
        "tags": rng.choice(["gift|sale", "sale", ""], rows),
        "amount": rng.choice([-999, 5.5, 20], rows),
        "returned": rng.choice(["Yes", "No"], rows),
    }
    for name in ("orders.csv", "later.csv"):
        pd.DataFrame(columns).to_csv(name, index=False)


def prepared(settings):
    return prepare(config.load(settings).data, seed=0, precision="float32")


def test_the_commands(capsys):
    for line in example("sh").splitlines():
        command, _, output = line.partition(" > ")
        assert main(shlex.split(command)[1:]) == 0
        shown = capsys.readouterr().out
        Path(output or "shown").write_text(shown)
    assert re.search(r"order +ignored", shown)


def test_the_python_example(capsys):
    exec(example("python"), {})
    assert "probability" in capsys.readouterr().out


def test_the_config():
    types = [column.type for column in prepared(yaml.safe_load(example("yaml"))).encoder.columns]
    assert types == ["categorical", "hashed", "datetime", "list", "numeric"]


@pytest.mark.parametrize("form", re.findall(r"(?m)^\| `([^d].*?)`", PAGE.split("## Validation")[1].split("##")[0]))
def test_the_forms_of_validation(form):
    data = {"train": "orders.csv", "target": "returned", "validation": yaml.safe_load(form)}
    assert len(prepared({"data": data}).validation) >= 10


def test_the_limits():
    for name, value in {**vars(limits), "MAX_BUCKETS": MAX_BUCKETS}.items():
        if name.startswith("MAX_"):
            assert (f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}") in PAGE
