"""Async mode beside sync, with and without a slow worker."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks import charts
from benchmarks.scenarios.runs import best_speeds, jobs, training_workers
from benchmarks.training import measure
from benchmarks.training.job import Job
from benchmarks.training.systems import OURS, command
from benchmarks.training.workloads import IMAGE, MAIN

ASYNC = "training.mode=async"
AWAKE_SECONDS, SLOWNESS = 0.002, 5


def async_speed() -> None:
    """With equal workers."""
    for workload in MAIN:
        with jobs(replace(workload, epochs=-(-workload.epochs // 2))) as job:
            sync, stale = best_speeds(job, partial(job, ASYNC), repeats=2)
        print(f"{workload.name}: sync {sync:,.0f} samples/s, async {stale:,.0f}, or {stale / sync:.0%}")


def straggler(chart: Path | None = None) -> None:
    """Seconds to the loss that sync ends at, while one of two workers is stopped four fifths of the time."""
    with jobs(replace(IMAGE, rows=200_000, lr=1e-4)) as job:
        watched = partial(job, "data.validation=0.005", "training.evaluate_every_steps=100")
        curves = {
            "sync": _curve(watched("training.max_steps=1200")),
            "async": _curve(watched("training.max_steps=1800", ASYNC)),
        }
    target = min(loss for _, loss in curves["sync"])
    for mode, curve in curves.items():
        seconds = next((f"{seconds:.1f} s" for seconds, loss in curve if loss <= target), "never")
        print(f"{mode} reaches {target:.3f} in {seconds}")
    if chart:
        charts.curves(curves, "seconds", "validation loss", chart)


def _curve(job: Job) -> list[tuple[float, float]]:
    with measure.launched(command(OURS, job)) as process, suppress(psutil.NoSuchProcess):
        slow = psutil.Process(training_workers(process, job)[1])
        while process.poll() is None:
            woken = time.perf_counter()
            time.sleep(AWAKE_SECONDS)
            slow.suspend()
            time.sleep((SLOWNESS - 1) * min(time.perf_counter() - woken, 2 * AWAKE_SECONDS))
            slow.resume()
    records = list(map(json.loads, (job.output / "timeline.jsonl").read_text().splitlines()))
    seconds = {record["step"]: record["seconds"] for record in records if record["kind"] == "progress"}
    scored = (record for record in records if record["kind"] == "validation" and record["step"] in seconds)
    return [(seconds[record["step"]], record["metrics"]["loss"]) for record in scored]
