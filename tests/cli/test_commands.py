import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
import yaml

from trainer.cli import main
from trainer.cli.app import app
from trainer.sweep import alternatives


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_churn):
    folder = tmp_path_factory.mktemp("cli")
    assert main(["train", str(write_churn(folder)), f"output={folder / 'run'}"]) == 0
    return folder


@pytest.fixture
def command(folder, capfd, monkeypatch):
    monkeypatch.chdir(folder)

    def command(*arguments, status=0):
        capfd.readouterr()
        assert main(arguments) == status
        return capfd.readouterr()

    return command


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_resume_prints_the_metrics_and_the_folder(command, folder):
    command("train", "churn.yaml", "output=longer", "training.epochs=1")
    out = command("resume", "longer", "training.epochs=2").out
    assert f"auc {summary(folder / 'longer')['metrics']['validation']['auc']:.4g}" in out
    assert out.splitlines()[-1].endswith("longer")
    assert summary(folder / "longer")["steps"] == 30


def test_predict_and_evaluate_agree(command, folder):
    out, errors = command("predict", "run", "churn.csv", "--keep", "id", "--keep", "left")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [row["id"] for row in rows] == [f"'=c{index}" for index in range(600)]
    assert errors.startswith("600 cells")
    accuracy = json.loads(command("evaluate", "run", "churn.csv", "--json").out)["accuracy"]
    assert accuracy == pytest.approx(sum(row["prediction"] == row["left"] for row in rows) / 600) and accuracy > 0.85


def test_init_writes_a_config_that_check_accepts(command, folder):
    (folder / "starter.yaml").write_text(command("init", "churn.csv", "--target", "left").out)
    table = [line.split() for line in command("check", "starter.yaml").out.splitlines()]
    assert ["plan", "categorical", "3"] in table and ["task", "binary"] in table
    assert not (folder / "runs").exists()


def test_init_takes_names_for_a_file_with_no_header(command, folder):
    (folder / "bare.csv").write_text((folder / "churn.csv").read_text().partition("\n")[2])
    starter = command("init", "bare.csv", "--target", "d", "data.columns=[a,b,c,d]").out
    assert yaml.safe_load(starter)["data"]["columns"] == list("abcd")


@pytest.mark.parametrize("arguments", ["init {} --target left", "predict run {}", "evaluate run {}"])
def test_a_uri_arrives_as_it_was_typed(arguments):
    _, bound, _ = app.parse_args(arguments.format("s3://bucket/rows/").split())
    assert bound.arguments["data"] == "s3://bucket/rows/"


def test_graph_draws_the_loss(command, folder):
    command("graph", "churn.yaml", "-o", "loss.svg")
    assert len(list(ElementTree.parse(folder / "loss.svg").iter("{http://www.w3.org/2000/svg}text"))) > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", 'Did you mean "train"'),
        ("train", "shardgrad train --help"),
        ("train absent.yaml", "absent.yaml"),
        ("train churn.yaml training.epoch=3", "training.epochs"),
        ("train churn.yaml output=run", "run"),
        ("resume absent", "absent"),
        ("predict absent churn.csv", "absent"),
        ("predict run churn.csv -o churn.csv", "is the input"),
        ("graph churn.yaml -o loss.png", ".svg"),
        ("report absent", "not the folder of a run"),
        ("report run -o absent/page.html", "absent/page.html"),
        ("sweep churn.yaml seed=1", "Give lists"),
        ("sweep churn.yaml seed=[1,-1]", "seed"),
        ("submit churn.yaml", "shardgrad up"),
        ("jobs --address ftp://127.0.0.1", "not the address"),
        ("up --cpus 0", "--cpus"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(command, arguments, message):
    out, errors = command(*arguments.split(), status=2)
    assert not out and message in errors and len(errors.splitlines()) == 1


def test_sweep_ranks_the_combinations_and_survives_a_failure(command, folder):
    arguments = "sweep churn.yaml optimizer.lr=[1e-4,0.5,1e38] seed=3 output=sweep --by auc"
    table = [line.split() for line in command(*arguments.split(), "optimizer.weight_decay=0.01").out.splitlines()[1:]]
    assert [row[2] for row in table] == ["optimizer.lr=0.5", "optimizer.lr=1e-4", "optimizer.lr=1e38"]
    assert table[0][1] == f"{summary(folder / 'sweep' / '2')['metrics']['validation']['auc']:.4g}"
    assert table[2][1] == "failed"
    assert yaml.safe_load((folder / "sweep" / "1" / "config.yaml").read_text())["seed"] == 3
    command("report", "sweep")
    page = (folder / "sweep" / "report.html").read_text()
    assert page.index("optimizer.lr=0.5") < page.index("optimizer.lr=0.0001")


def test_a_sweeps_values_stay_as_typed():
    assert alternatives("model.hidden=[[64, 32], [8]]") == ["model.hidden=[64, 32]", "model.hidden=[8]"]
    assert alternatives("""data.target=[007, "a, b"]""") == ["data.target=007", 'data.target="a, b"']
    assert alternatives("name=a=b") == ["name=a=b"]


def test_help_and_a_config_error_import_nothing_heavy(folder):
    commands = ["--help", *(f"{verb} churn.yaml x=[1,2]" for verb in ("train", "check", "submit", "sweep"))]
    program = f"import sys, trainer.cli as c; [c.main(each.split()) for each in {commands}]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).splitlines()[-1].split()
    assert not {"ray", "numpy", "pyarrow", "llvmlite", "requests"} & set(modules)


def test_a_closed_pipe_is_quiet(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "trainer", "predict", folder / "run", folder / "churn.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.slow
def test_ctrl_c_stops_with_a_checkpoint_and_status_130(folder):
    overrides = ["output=stopped", "training.epochs=1000000", "cluster.workers=2"]
    command = [sys.executable, "-m", "trainer", "train", "churn.yaml", *overrides]
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert any(line.startswith("step ") for line in process.stderr)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in errors and "shardgrad resume" in errors
    assert summary(folder / "stopped")["state"] == "stopped"


@pytest.mark.parametrize(
    ("words", "expected"),
    [("shardgrad tr", "train"), ("shardgrad predict --k", "--keep"), ("shardgrad predict run churn.c", "churn.csv")],
)
def test_bash_completes(command, words, expected):
    script = command("completion", "bash").out
    ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _shardgrad; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash", "-c", f"{script}\n{ask}"], text=True).split() == [expected]


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_takes_up_the_script(command):
    script = f"autoload compinit; compinit -uD\n{command('completion', 'zsh').out}\nfunctions $_comps[shardgrad]"
    assert "--keep" in subprocess.check_output(["zsh", "-fc", script], text=True)


def test_a_guessed_option_or_data_in_place_of_a_config_shows_the_way(write_churn, tmp_path, capsys):
    config = write_churn(tmp_path)
    assert main(["train", str(config), "--epochs", "3"]) == 2 and "training.epochs=3" in capsys.readouterr().err
    assert main(["train", str(tmp_path / "churn.csv")]) == 2 and "shardgrad init" in capsys.readouterr().err
