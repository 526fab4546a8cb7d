import contextlib
import itertools
import json
import os
import signal
import sys
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from safetensors.numpy import load_file

import trainer
from trainer.errors import Aborted
from trainer.group import Place
from trainer.member import Member


class Threads:
    """Members as threads of this process, on pretended hosts that talk over real sockets.

    A layout such as "bb w s" has a word for each host: `w` is a worker, `s` a server shard and `b` both.
    """

    def __init__(self, layout):
        hosts = layout.split()
        self.places = [
            Place(str(host), "127.0.0.1", os.getpid(), role != "s", role != "w", len(hosts) == 1)
            for host, roles in enumerate(hosts)
            for role in roles
        ]
        self.members = [Member() for _ in self.places]
        self.pool = ThreadPoolExecutor(len(self.members))

    def gather(self):
        return self.places

    def call(self, calls):
        futures = {i: self.pool.submit(getattr(self.members[i], name), *args) for i, (name, *args) in calls.items()}
        while pending := [future for future in futures.values() if not future.done()]:
            for future in wait(pending, 60, FIRST_EXCEPTION).done:
                if future.exception() and not isinstance(future.exception(), Aborted):
                    raise future.exception()
        return {i: future.result() for i, future in futures.items()}

    def can_grow(self):
        return False

    def close(self):
        for member in self.members:
            member.abort()
        self.pool.shutdown()


@pytest.fixture
def seated(monkeypatch):
    """Makes the next runs with `workers: 1` take place on Threads in this layout."""
    return lambda layout: monkeypatch.setattr("trainer.group.Alone", lambda: Threads(layout))


@pytest.fixture
def train(tmp_path, seated):
    numbers = itertools.count()

    def run(config, *overrides, layout="b"):
        seated(layout)
        output = f"output={tmp_path}/run-{next(numbers)}"
        return trainer.train({"cluster": {"workers": 1}} | config, [output, *overrides], show=False)

    return run


@pytest.fixture(scope="session")
def parameters():
    """All that a run folder saved, in one vector."""
    return lambda folder: np.concatenate(
        [x.ravel() for _, x in sorted(load_file(folder / "model.safetensors").items())]
    )


@pytest.fixture(scope="session")
def everything(tmp_path_factory):
    """A config with every feature on that could make the worker count matter. No count here divides its 1,001 rows."""
    rng, rows = np.random.default_rng(0), 1001
    x, city = rng.normal(size=(rows, 3)), rng.integers(0, 40, rows)
    words = [" ".join(f"w{i}" for i in rng.integers(0, 30, rng.integers(0, 6))) for _ in range(rows)]
    y = x[:, 0] - x[:, 1] * x[:, 2] + city % 3 + ["w1" in text for text in words] + rng.normal(size=rows) > 1.3
    columns = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "city": [f"c{i}" for i in city], "words": words, "y": y}
    table = pa.table(columns | {"weight": rng.uniform(0, 2, rows)})
    folder = tmp_path_factory.mktemp("everything")
    pq.write_table(table, folder / "train.parquet")
    pq.write_table(table.slice(100, 307), folder / "validation.parquet")
    return {
        "data": {
            "train": str(folder / "train.parquet"),
            "validation": str(folder / "validation.parquet"),
            "target": "y",
            "weight": "weight",
            "numeric": "standard",
            "features": {"words": {"type": "text", "buckets": 100}},
        },
        "model": {"type": "mlp", "hidden": [12], "embedding_dim": 5, "dropout": 0.2},
        "optimizer": {"type": "adamw", "lr": 0.01, "clip_norm": 0.4, "warmup_steps": 10, "schedule": "cosine"},
        "training": {"epochs": 12, "batch_size": 37, "precision": "float64", "early_stopping": 0},
    }


class Command(psutil.Popen):
    """The real command, in the background."""

    def __init__(self, folder, *arguments, prefix=(), env=None):
        self.folder, self.log = folder, folder.with_suffix(".log")
        command = [*prefix, sys.executable, "-m", "trainer", *map(str, arguments)]
        with self.log.open("w") as log:
            super().__init__(command, stdout=log, stderr=log, env=env, start_new_session=True)

    def read(self, name):
        with contextlib.suppress(FileNotFoundError):
            return json.loads((self.folder / f"{name}.json").read_text())
        return {}

    def workers(self):
        return [process for process in self.read("status").get("processes", []) if process["role"] != "controller"]

    def until(self, condition, seconds=150):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)

    def until_training(self, workers=None):
        self.until(lambda: self.read("status").get("state") == "running" and workers in (None, len(self.workers())))

    def finish(self, status=0):
        assert self.wait(300) == status and "Traceback" not in self.log.read_text(), self.log.read_text()
        return self.read("summary")


@pytest.fixture
def command():
    started = []
    yield lambda *args, **kwargs: started.append(Command(*args, **kwargs)) or started[-1]
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="session")
def long_config(everything):
    """The file of a config that trains for some seconds, and whose rounding errors die away."""
    config = everything | {"checkpoint": {"every_seconds": 0.3}}
    config["optimizer"] = {"type": "sgd", "lr": 0.002, "momentum": 0.5, "clip_norm": 0.4, "weight_decay": 0.05}
    config["training"] = everything["training"] | {"epochs": 600, "evaluate_every_steps": 20}
    path = Path(everything["data"]["train"]).with_name("long.yaml")
    path.write_text(yaml.safe_dump(config))
    return path
