"""Training on Ray from threads, from a notebook, and in a program that has a Ray of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import trainer
from trainer.cluster import keeper

pytestmark = pytest.mark.slow

OWN_RAY = """
import os, signal, sys
import ray, trainer

ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)

@ray.remote(num_cpus=1)
class Counter:
    count = 0
    def next(self):
        self.count += 1
        return self.count

def state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), ray.get_runtime_context().get_job_id()

def workers(*overrides):
    run = trainer.train(sys.argv[1], overrides, show=False)
    return trainer.config.load(run.path / "config.yaml").cluster.workers

def until_free(cpus):
    while ray.available_resources().get("CPU", 0) != cpus:
        pass

first = Counter.remote()
ray.get(first.next.remote())
before = state()
assert workers("cluster.workers=2") == 2
until_free(2)

second = Counter.remote()
until_free(1)
import trainer.plan
trainer.plan.WORTH_RAY_SECONDS, trainer.plan.WORTH_A_WORKER_SECONDS = 0, 1e-9
assert workers("cluster.workers=auto") == 1  # with more, it would wait for good for the counters' CPUs
assert state() == before and ray.get(first.next.remote()) == 2
"""


@pytest.fixture
def churn(tmp_path, monkeypatch, write_churn):
    monkeypatch.chdir(tmp_path)
    return write_churn(tmp_path)


def test_threads_that_need_rays_of_different_sizes_both_finish(churn):
    def loss(workers):
        overrides = [f"cluster.workers={workers}", f"cluster.resources={{seat{workers}: 1}}"]
        return trainer.train(churn, overrides, show=False).summary["metrics"]["train"]["loss"]

    with ThreadPoolExecutor(2) as threads:
        two, three = threads.map(loss, [2, 3])
    assert two == pytest.approx(three, rel=1e-4)


def test_the_programs_ray_is_shared_and_left_as_it_was(churn, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    environment = os.environ | keeper.CONFINED | {"HOME": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", OWN_RAY, churn], env=environment, capture_output=True, timeout=180)
    assert result.returncode == 0, result.stderr.decode()


def test_a_notebook_trains_twice_and_shows_its_own_line_of_a_mistake(churn, tmp_path, monkeypatch):
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    train = "run = trainer.train({'data': data, 'model': model, 'cluster': {'workers': 2}}, ['training.epochs=20'])"
    cells = [
        "import pandas as pd, trainer\ndata = {'train': pd.read_csv('churn.csv'), 'target': 'left'}",
        "model = {'init': lambda rng, schema: 0.0, 'predict': lambda w, row: w * row['tenure']}",
        train,
        train,
        "print(trainer.load(run).predict({'id': 'a', 'tenure': 2, 'plan': 'a'})['prediction'])",
        "model['predict'] = lambda w, row: w * row['tenur']\n" + train,
    ]
    notebook = new_notebook(cells=list(map(new_code_cell, cells)))
    NotebookClient(notebook, timeout=120, allow_errors=True).execute()
    *_, answer, mistake = (cell.outputs[-1] for cell in notebook.cells[2:])
    assert "Training on 2 workers" in str(notebook.cells[3].outputs) and answer.text == "yes\n"
    assert mistake.ename == "InputError" and "w * row['tenur']" in mistake.evalue
