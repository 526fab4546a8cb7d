"""Runs a system in a process of its own and watches it from outside."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

from benchmarks.training.job import STATUS, SUMMARY, Job
from benchmarks.training.systems import command


class RunFailed(Exception):
    """Holds the end of the run's output."""


@dataclass(frozen=True)
class Timing:
    samples_per_second: float
    launch_seconds: float  # until the first step
    samples: int
    loss: float


def timing(system: str, job: Job) -> Timing:
    start = time.perf_counter()
    with launched(command(system, job)) as process:
        while process.poll() is None and read(job, STATUS).get("state", "starting") == "starting":
            time.sleep(0.02)
        launch_seconds = time.perf_counter() - start
    summary = read(job, SUMMARY)
    loss = summary["metrics"]["train"]["loss"]
    return Timing(summary["samples_per_second"], launch_seconds, summary["samples"], loss)


def peak_memory(system: str, job: Job) -> int:
    """The most bytes that the process tree held. Reading page tables takes CPU time, so this run is not timed."""
    peak = 0
    with launched(command(system, job)) as process:
        while process.poll() is None:
            peak = max(peak, sum(map(_memory, [process, *process.children(recursive=True)])))
            time.sleep(0.2)
    return peak


@contextmanager
def launched(arguments: list[str], environment: dict[str, str] | None = None) -> Iterator[psutil.Popen]:
    """Starts the run, and on leaving waits for its end."""
    root = Path(__file__).parents[2]
    with TemporaryFile("w+", errors="replace") as log:
        with psutil.Popen(arguments, cwd=root, env=environment, stdout=log, stderr=subprocess.STDOUT) as process:
            yield process
        if process.returncode:
            log.seek(0)
            raise RunFailed(f"exit status {process.returncode}\n" + "".join(log.readlines()[-20:]))


def read(job: Job, name: str) -> dict[str, Any]:
    """One of the run's JSON files; empty while it is not there."""
    try:
        return json.loads((job.output / name).read_text())
    except (FileNotFoundError, json.JSONDecodeError):
        return {}


def _memory(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # either, as a process ends
        memory = process.memory_full_info()
        return getattr(memory, "pss", memory.uss)  # PSS counts a shared page once, but only Linux has it
    return 0
