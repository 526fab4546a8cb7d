"""Ray nodes in network namespaces. The data and the model file exist on the head alone."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import trainer
from benchmarks import namespaces

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not namespaces.available(), reason="cannot make namespaces")]

MODEL = """
import numpy as np, autodiff as ad

def init(rng, schema):
    return {"city": rng.normal(size=(50, 3)), "words": rng.normal(size=(100, 3)), "b": 0.0}

def predict(params, row):
    slopes = params["city"][row["city"]] + ad.nn.embedding_bag(params["words"], row["words"])
    return slopes @ row.numbers + params["b"]
"""


@pytest.fixture
def hosts(tmp_path):
    with namespaces.Hosts(3) as hosts:
        (tmp_path / "head").mkdir()
        hosts.environment["SHARDGRAD_CACHE"] = str(tmp_path / "head" / "cache")
        hosts.start(0, cpus=1)
        hosts.start(1, cpus=2, hidden=tmp_path / "head")
        yield hosts


@pytest.fixture
def settings(everything, tmp_path, hosts):
    (tmp_path / "head" / "model.py").write_text(MODEL)
    data = {name: shutil.copy(everything["data"][name], tmp_path / "head") for name in ("train", "validation")}
    return [f"model={{file: {tmp_path}/head/model.py}}", *(f"data.{name}={path}" for name, path in data.items())]


@pytest.fixture
def start(command, hosts, long_config, settings, tmp_path):
    def started(name, *overrides):
        folder, cluster = tmp_path / name, ["cluster.workers=3", f"cluster.address={hosts.address}"]
        arguments = ["train", long_config, f"output={folder}", *settings, *cluster, *overrides]
        return command(folder, *arguments, prefix=hosts.inside(0), env=hosts.environment)

    return started


@pytest.fixture
def alone(long_config, settings, parameters, tmp_path):
    def run(*overrides):
        return trainer.train(long_config, [*settings, "cluster.workers=1", f"output={tmp_path}/alone", *overrides]).path

    return lambda *overrides: parameters(run(*overrides))


def test_modes_and_placements_over_two_nodes(start, alone, parameters):
    short = "training.epochs=5", "optimizer.clip_norm=1e6"  # async clips each share of a batch, and sync their sum
    expected = alone(*short)
    for name, overrides in {
        "colocated": [],
        "dedicated": ["cluster.workers=2", "cluster.servers=1"],
        "async": ["training.mode=async", "training.max_staleness=0"],
    }.items():
        run = start(name, *short, *overrides)
        run.finish()
        assert len({process["host"] for process in run.workers()}) == 2
        np.testing.assert_allclose(parameters(run.folder), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_it_shrinks_without_a_node_and_grows_back(hosts, start, command, alone, parameters, tmp_path, fault):
    run = start("run", "training.epochs=100000")
    run.until(lambda: any(run.folder.glob("checkpoints/*/manifest.json")))
    hosts.kill(1) if fault == "killed" else hosts.connect(1, False)
    run.until_training(workers=1)
    run.until(lambda: run.read("status")["step"] > 0)
    hosts.start(2, cpus=2, hidden=tmp_path / "head")
    run.until_training(workers=3)
    grown = run.read("status")["step"]
    run.until(lambda: run.read("status")["step"] > grown)
    run.children()[0].terminate()
    steps = run.finish(130)["steps"]

    length = f"training.max_steps={steps + 1}"
    command(run.folder, "resume", run.folder, length, "cluster={workers: 1}").finish()
    expected = alone("training.epochs=100000", length)
    np.testing.assert_allclose(parameters(run.folder), expected, rtol=0, atol=1e-9)


def test_a_node_with_another_version_is_named(hosts, start, tmp_path):
    (other := tmp_path / "other" / "shardgrad-0.0.1.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: shardgrad\nVersion: 0.0.1\n")
    hosts.start(2, cpus=1, PYTHONPATH=str(other.parent))
    run = start("run", "cluster.workers=4")
    run.finish(2)
    assert f"On the node {hosts.ips[2]}, shardgrad is 0.0.1" in run.log.read_text()


def test_more_workers_than_cpus_says_what_is_missing(hosts, long_config, tmp_path):
    overrides = json.dumps([f"cluster.address={hosts.address}", "cluster.workers=4", f"output={tmp_path}/run"])
    patient = "import trainer.cluster.group as g; g.RESOURCE_SECONDS = 2"
    code = f"import trainer; {patient}; trainer.train({str(long_config)!r}, {overrides})"
    done = subprocess.run([*hosts.inside(0), sys.executable, "-c", code], env=hosts.environment, capture_output=True)
    assert b"needs 4 processes with 1 CPU; the cluster has room for 3. No node came" in done.stderr
