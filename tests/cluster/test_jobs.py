"""Jobs on a real cluster of `shardgrad up`, watched by a real Prometheus."""

import importlib.util
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from safetensors.numpy import load_file

import trainer
from trainer.cluster import local
from trainer.cluster.jobs.client import Jobs
from trainer.cluster.session import connect
from trainer.config import load

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("aiohttp_cors"), reason="needs the extra `cluster`"),
]
DASHBOARD = Path(__file__).parents[2] / "deploy" / "grafana" / "dashboards" / "shardgrad.json"
ENDLESS = [
    *("training.epochs=100000000", "training.batch_size=2", "optimizer.lr=0.05"),
    *("training.evaluate_every_steps=5000", "checkpoint.every_seconds=0.5"),
]


@pytest.fixture(scope="module", autouse=True)
def cluster(shardgrad, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDGRAD_HOME", str(folder / "home"))
        patch.setenv("RAY_AUTH_TOKEN_PATH", str(folder / "token"))
        patch.delenv("RAY_AUTH_TOKEN", raising=False)
        shardgrad("up", "--cpus", 2)
        yield
        shardgrad("down")


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def parameters(folder):
    return np.concatenate([each.ravel() for _, each in sorted(load_file(folder / "model.safetensors").items())])


def test_a_client_elsewhere_submits_watches_and_fetches_and_text_stays_text(shardgrad, write_churn, tmp_path):
    name = """it's "$(touch pwned)" `x` ${HOME};"""
    config = write_churn(tmp_path, name)
    (tmp_path / "my model.py").write_text(
        "import numpy as np\n"
        "def init(rng, schema): return {'w': np.zeros(())}\n"
        "def predict(params, row): return params['w'] * row['tenure']\n"
    )
    own_model = "model={type: python, file: my model.py}"
    expected = trainer.train(
        config, [own_model.replace("my", f"{tmp_path}/my"), f"output={tmp_path / 'x'}"], show=False
    )
    remote = {"cwd": tmp_path, "env": {"SHARDGRAD_HOME": str(tmp_path), "RAY_ADDRESS": local.running()["jobs"]}}

    job = shardgrad("submit", config, own_model, "output=wanted", **remote).stdout.splitlines()[-1]
    for path in (tmp_path / f"{name}.csv", tmp_path / "my model.py", config):
        path.unlink()
    assert "validation" in shardgrad("logs", job, "-f", **remote).stdout
    status = json.loads(shardgrad("status", job, "--json", **remote).stdout)
    assert (status["state"], status["name"], status["step"], status["run"]) == ("finished", name, 75, job)
    assert status in json.loads(shardgrad("jobs", "--json", **remote).stdout)
    assert not (tmp_path / "wanted").exists()
    shardgrad("fetch", job, **remote)
    np.testing.assert_array_equal(parameters(tmp_path / "wanted"), parameters(Path(expected.path)))
    assert "never overwritten" in shardgrad("fetch", job, "-o", "x", status=2, **remote).stderr
    assert not [*tmp_path.rglob("pwned"), *Path(os.environ["SHARDGRAD_HOME"]).rglob("pwned")]


def test_a_wrong_address_token_or_job_is_one_line(shardgrad, write_churn, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for arguments, environment, message in [
            (["jobs", "--address", f"http://127.0.0.1:{closed.getsockname()[1]}"], {}, "No Ray cluster answers"),
            (["jobs", "--address", local.running()["metrics"]], {}, "not as Ray's Jobs API"),
            (["jobs"], {"RAY_AUTH_TOKEN_PATH": str(tmp_path / "none")}, "wants a token"),
            (["jobs"], {"RAY_AUTH_TOKEN": "another"}, "refused the token"),
            (["submit", write_churn(tmp_path), "cluster.servers=2"], {}, "needs 3 CPUs"),
            *(
                ([verb, "gone-123456"], {}, "no job 'gone-123456'")
                for verb in ("status", "logs", "stop", "fetch", "resume")
            ),
        ]:
            errors = shardgrad(*arguments, env=environment, status=2).stderr
            assert message in errors and errors.count("\n") == 1


def test_twenty_jobs_at_once_all_give_the_right_model(write_churn, tmp_path):
    path = write_churn(tmp_path)
    configs = [
        load(path, [f"seed={n}", f"cluster.workers={1 + (n % 4 == 1)}", "training.precision=float64"])
        for n in range(20)
    ]
    with connect(None, 1, {}) as another, ThreadPoolExecutor(20) as threads:
        another.wait()  # a Ray that no job may mistake for its own
        jobs = list(threads.map(lambda config: Jobs().submit([config])[0], configs))
        for job in jobs:
            assert Jobs().wait(job)["state"] == "finished", "".join(Jobs().logs(job))
    for seed, job in enumerate(jobs):
        overrides = [f"seed={seed}", "training.precision=float64", f"output={tmp_path / str(seed)}"]
        expected = parameters(Path(trainer.train(path, overrides, show=False).path))
        np.testing.assert_allclose(parameters(Jobs().fetch(job, tmp_path / job)), expected, atol=1e-9)


def test_a_sweep_runs_as_jobs_without_flooding_the_head(shardgrad, write_churn, tmp_path):
    rates = ["1e-4", "1e-3", "0.01", "0.5"]
    config = write_churn(tmp_path, "swept")
    result = shardgrad("sweep", config, f"optimizer.lr=[{','.join(rates)}]", "output=sweep", cwd=tmp_path)
    expected = [[f"optimizer.lr={rate}", str(tmp_path / "sweep" / str(n))] for n, rate in enumerate(rates, 1)]
    assert [line.split()[2:] for line in result.stdout.splitlines()[1:]] == expected[::-1]
    *earlier, last = [status for status in Jobs().all() if status["name"].startswith("swept")]
    assert last["submitted"] > min(status["updated"] for status in earlier)  # one job waits, and no more


def test_prometheus_answers_the_dashboard_and_agrees_with_the_summaries(write_churn, tmp_path):
    url = local.running().get("prometheus") or pytest.skip("Prometheus is not installed")

    def query(expression):
        results = requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=10).json()["data"]["result"]
        return {each["metric"]["run"]: float(each["value"][1]) for each in results if each["value"][1] != "NaN"}

    client, path = Jobs(), write_churn(tmp_path)
    jobs = client.submit([load(path, ENDLESS), load(path, [*ENDLESS, "training.mode=async"])])
    panels = json.loads(DASHBOARD.read_text())["panels"]
    for target in (target for panel in panels for target in panel.get("targets", [])):
        expression = target["expr"].replace("$run", "|".join(jobs)).replace("$__rate_interval", "10s")
        eventually(lambda expression=expression: len(query(expression)) == 2)

    (short,) = client.submit([load(path)])
    eventually(lambda: client.status(short)["activity"] == "Waiting for its turn behind 2 jobs")
    before = client.status(jobs[0])
    assert before["seconds_left"] > 0 and before["loss"] > 0
    os.kill(next(each["pid"] for each in before["processes"] if each["role"] == "worker"), signal.SIGKILL)
    eventually(lambda: (now := client.status(jobs[0]))["restarts"] and now["step"] > before["step"] + 5000)
    assert [status["state"] for status in client.stop(jobs)] == ["stopped", "stopped"]
    assert f"`shardgrad resume {jobs[0]}`" in "".join(client.logs(jobs[0]))
    assert client.wait(short)["state"] == "finished"

    summaries = {
        job: json.loads((client.fetch(job, tmp_path / job) / "summary.json").read_text()) for job in [*jobs, short]
    }
    assert summaries[jobs[0]]["restarts"] == 1
    for name in ("steps", "samples", "restarts"):
        expected = {job: summary[name] for job, summary in summaries.items()}
        eventually(lambda name=name, expected=expected: expected.items() <= query(f"shardgrad_{name}_total").items())


def test_a_job_resumes_after_a_kill_and_after_the_cluster_went_down(shardgrad, write_churn, tmp_path):
    client = Jobs()
    (job,) = client.submit([load(write_churn(tmp_path), ENDLESS)])
    assert "still running" in shardgrad("resume", job, status=2).stderr
    eventually(lambda: client.status(job)["seconds"] > 1.5)
    os.kill(client.status(job)["processes"][0]["pid"], signal.SIGKILL)
    lost = client.wait(job)
    assert lost["state"] == "failed" and f"shardgrad resume {job}" in lost["error"]

    client.resume(job, ["cluster.workers=2"])  # at once, while Ray still watches the process that died
    eventually(lambda: (now := client.status(job))["state"] == "running" and now["step"] > lost["step"])
    assert "".join(client.logs(job)).count("Training on") == 2
    assert [each["state"] for each in client.all() if each["job"].startswith(job)] == ["running"]
    family = psutil.Process(local.running()["pid"]).children(recursive=True)
    assert f"{job} stopped" in shardgrad("down").stderr
    eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in family), 10)

    shardgrad("up", "--cpus", 2)
    client = Jobs()
    stopped = client.status(job)
    assert stopped["state"] == "stopped" and job in shardgrad("jobs").stdout
    assert "cannot change optimizer.lr" in shardgrad("resume", job, "optimizer.lr=3", status=2).stderr
    shardgrad("resume", job, f"training.max_steps={stopped['step'] + 100}")
    assert [client.wait(job)[key] for key in ("state", "step")] == ["finished", stopped["step"] + 100]
