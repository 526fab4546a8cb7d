import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from trainer.config import dump, load
from trainer.errors import InputError

MINIMAL = "data:\n  train: a.csv\n  target: y\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *overrides):
        (path := tmp_path / "churn.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, overrides)

    return read


def test_values_are_what_people_mean(read):
    config = read(
        "data:\n  train: 2024\n  target: no\n  positive: Yes\n  ignore: [007, 1e3, on]\n  labels: {1.0: True}\n"
        "  validation: 2e-1\noptimizer: {lr: 1e-3}\ntraining: {epochs: 010, max_steps: 1_000}\n"
    )
    data = config.data
    assert (data.target, data.positive, data.ignore, data.labels) == (
        "no",
        "Yes",
        ["007", "1e3", "on"],
        {"1.0": "True"},
    )
    assert (data.validation, config.optimizer.lr, config.training.epochs, config.training.max_steps) == (
        0.2,
        1e-3,
        10,
        1000,
    )
    assert config.name == "churn" and data.train.endswith("/2024")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("é", "e\u0301"),
        lambda text: f"---\n{text}model:\n  # type: linear\n",
    ],
)
def test_as_people_save_it(read, resave):
    text = MINIMAL.replace(": y", ": durée")
    assert read(resave(text)) == read(text)


def test_paths_are_relative_to_where_they_were_written(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    data = read(MINIMAL + "  validation: [v/*.csv, s3://b/k]\n", "data.test=t.csv").data
    assert (data.train, data.test) == (str(tmp_path / "a.csv"), str(tmp_path.parent / "t.csv"))
    assert data.validation == [str(tmp_path / "v/*.csv"), "s3://b/k"]


def test_overrides_are_yaml(read):
    config = read(MINIMAL, "model.hidden=[8, 4]", "optimizer.lr=1e-2", "data.positive=no", "data.validation=0")
    assert (config.model.hidden, config.optimizer.lr) == ([8, 4], 0.01)
    assert (config.data.positive, config.data.validation) == ("no", 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "training:\n  epoch: 3\n", r"line 5: unknown key training\.epoch\. Did you mean training\.epochs"),
        (MINIMAL + "lr: 0.1\n", r"Did you mean optimizer\.lr"),
        (MINIMAL + "  target: z\n", r"line 4: data\.target is set twice, first on line 3"),
        (MINIMAL + "  validation: 10\n", r"line 4: data\.validation should be less than 1"),
        (MINIMAL + "  validation: {last: 0.1, group: a}\n", "by: COLUMN"),
        (MINIMAL + "  features: {a: numerical}\n", r"data\.features\.a\.type should be 'numeric'"),
        (MINIMAL + "  features: {a: {type: numeric, buckets: 3}}\n", "`buckets` is for"),
        (MINIMAL + "  features: {a: {type: hashed, buckets: 1e12}}\n", r"data\.features\.a\.buckets should be less"),
        (MINIMAL + "  encoding: klingon\n", r"data\.encoding"),
        (MINIMAL + "  encoding: hex\n", r"data\.encoding"),
        (MINIMAL + "  delimiter: '\"'\n", r"data\.delimiter"),
        (MINIMAL + "training: {epochs: true}\n", r"training\.epochs"),
        (MINIMAL + "optimizer: {lr: nan}\n", r"optimizer\.lr"),
        (MINIMAL + "\tseed: 1\n", "line 4.*tabs"),
        ("data:\n  train: a.csv\n", r"data\.target is required"),
        ("a,b\n1,2\n", "not a config"),
        ("a: " + "[" * 100_000, "nested more than 20"),
        ("a: &a [*a]", "nested more than 20"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "100,000 values"),
        ("#" * 2_000_000, "1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_name_the_place_and_the_way_out(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_mistakes_in_overrides(read):
    with pytest.raises(InputError, match="KEY=VALUE"):
        read(MINIMAL, "epochs")
    with pytest.raises(InputError, match=r"training\.epochs=many: training\.epochs should"):
        read(MINIMAL, "training.epochs=many")


def test_tags_construct_nothing(read):
    assert read(MINIMAL + "name: !!python/name:os.getcwd text\n").name == "text"


def test_a_dump_reads_back(read):
    config = read(
        "data:\n  train: a.csv\n  target: '1e3'\n  positive: 'null'\n  missing: [NULL, -200]\n  delimiter: \\t\n"
        "  features: {'<<': text, 'c*': {type: hashed, buckets: 9}}\n  validation: {last: 0.1, by: t}\n"
        "model: {type: python, file: m.py, options: {a: '1e3', b: 1e-9, c: 'no', d: '09'}}\n"
    )
    assert config.data.numeric == "raw"
    assert read(dump(config)) == config


def test_python_values_in_a_dict(tmp_path):
    frame = pd.DataFrame({"x": [1]})
    model = {"type": "python", "file": tmp_path / "m.py", "options": {"scale": np.float32(2)}}
    config = load({"data": {"train": frame, "validation": frame, "target": 0, "positive": True}, "model": model})
    assert config.data.train is frame and (config.data.target, config.data.positive) == ("0", "True")
    assert "train: <data frame>" in dump(config) and "scale: 2.0" in dump(config)


def test_loading_imports_nothing_heavy():
    script = "import sys, trainer.config; print({'numpy', 'pyarrow', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_rare_words_in_utf_8_are_not_taken_for_another_encoding(read):
    assert read("name: 傣膀和冻\nseed: 3\n" + MINIMAL).name == "傣膀和冻"
