"""The README's examples run as they are written, and the links of all the pages lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import trainer
from trainer.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def example(language, containing):
    blocks = FENCED.findall((ROOT / "README.md").read_text())
    (code,) = (code for kind, code in blocks if kind == language and containing in code)
    return code


def run_commands(script):
    for command in re.split(r"&&\s*|\n", script.strip()):
        program, *arguments = shlex.split(command, comments=True)
        if program == "python":
            runpy.run_path(*arguments, run_name="__main__")
        elif program not in ("python3", ".", "pip"):  # these install
            assert (program, main(arguments)) == ("shardgrad", 0), command


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_command_reads_digits(capsys):
    shutil.copytree(ROOT / "configs", "configs", ignore=shutil.ignore_patterns("data"))
    run_commands(example("sh", "digits.yaml"))
    (summary,) = Path("runs").glob("*/summary.json")
    accuracy = json.loads(summary.read_text())["metrics"]["test"]["accuracy"]
    assert accuracy > 0.96 and f"accuracy {accuracy:.4g}" in capsys.readouterr().out


def test_churn_goes_from_a_file_to_onnx():
    rng, rows = np.random.default_rng(0), 600
    tenure, plan = rng.integers(60, size=rows), rng.choice(["basic", "pro"], rows)
    churn = np.where(tenure + 20 * (plan == "pro") + rng.normal(0, 5, rows) < 30, "Yes", "No")
    customers = pd.DataFrame({"customerID": [f"c{i}" for i in range(rows)], "tenure": tenure, "plan": plan})
    customers.assign(Churn=churn).to_csv("customers.csv", index=False)
    Path("churn.yaml").write_text(example("yaml", "churn.yaml"))
    run_commands(example("sh", "churn.yaml"))

    scores = pd.read_csv("scores.csv")
    assert scores["customerID"].equals(customers["customerID"]) and (scores["prediction"] == churn).mean() > 0.85
    feed = {"tenure": tenure.astype(float), "plan": plan.astype(object)}
    (probability,) = onnxruntime.InferenceSession("churn.onnx").run(["probability"], feed)
    np.testing.assert_allclose(probability, scores["probability"], rtol=1e-4)
    assert Path("runs/churn/report.html").exists()


def test_the_loss_finds_its_curve():
    names = {}
    exec(example("python", "trainer.train"), names)
    assert trainer.load(names["run"]).parameters == pytest.approx({"top": 3, "rate": 2}, abs=0.01)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", path.read_text()))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub("`[^`]*`", "", FENCED.sub("", page.read_text()))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
