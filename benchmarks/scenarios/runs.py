"""What the scenarios share: a workload's rows, fresh run folders, and waiting for a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import psutil

from benchmarks.training import data, measure
from benchmarks.training.job import STATUS, SUMMARY, Job
from benchmarks.training.systems import OURS, command
from benchmarks.training.workloads import Workload


@contextmanager
def jobs(workload: Workload) -> Iterator[Callable[..., Job]]:
    """Yields a function from overrides of the config to a new job."""
    with TemporaryDirectory() as scratch:
        data.write(workload, 1, rows := Path(scratch, "rows"))
        yield lambda *overrides: Job(workload, rows, Path(mkdtemp(dir=scratch)), overrides=overrides)


def _summary(job: Job) -> dict[str, Any]:
    with measure.launched(command(OURS, job)):
        pass
    return measure.read(job, SUMMARY)


def best_speeds(*settings: Callable[[], Job], repeats: int = 3) -> list[float]:
    """Samples a second. The settings take turns."""
    turns = [[_summary(job())["samples_per_second"] for job in settings] for _ in range(repeats)]
    return [max(speeds) for speeds in zip(*turns, strict=True)]


def training_workers(process: psutil.Popen, job: Job, other_than: int | None = None) -> list[int]:
    """Their process ids, once the run is training."""
    while process.poll() is None:
        status = measure.read(job, STATUS)
        workers = [each["pid"] for each in status.get("processes", []) if each["role"] == "worker"]
        if status.get("state") == "running" and workers and other_than not in workers:
            return workers
        time.sleep(0.01)
    raise measure.RunFailed("it ended too soon")
