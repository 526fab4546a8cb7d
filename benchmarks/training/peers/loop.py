"""The timed loop that every peer runs."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from statistics import fmean

import numpy as np

from benchmarks.training.job import STATUS, SUMMARY, Job

WARM_UP_SECONDS = 0.5
LOSS_BATCHES = 32


class Learner(ABC):
    """One worker of a peer, with its share of the rows."""

    rows: int
    rank = 0
    workers = 1
    steps_per_call = 1

    @abstractmethod
    def train(self, indices: np.ndarray) -> None:
        """Takes `steps_per_call` steps, on equal parts of these rows."""

    @abstractmethod
    def loss(self, indices: np.ndarray) -> float: ...

    def validation_loss(self) -> float:
        raise NotImplementedError

    def seconds_since(self, start: float) -> float:
        """The time until all steps taken so far are done; the same on every worker."""
        return time.perf_counter() - start


def run(job: Job, learner: Learner) -> None:
    batch = job.workload.batch // learner.workers
    rows_per_call = batch * learner.steps_per_call
    calls = _shuffled(learner.rows, rows_per_call)
    learner.train(next(calls))
    if learner.rank == 0:
        status = {"state": "running", "processes": [{"role": "worker", "pid": os.getpid()}]}
        (job.output / STATUS).write_text(json.dumps(status))
    if job.target_loss is not None:
        return _train_to_target(job, learner, calls, learner.rows // rows_per_call)

    warm_up, _ = _train_for(WARM_UP_SECONDS, learner, calls)
    timed, seconds = _train_for(job.seconds, learner, calls)

    if learner.rank == 0:
        loss = fmean(map(learner.loss, islice(_shuffled(learner.rows, batch), LOSS_BATCHES)))
        samples_per_call = rows_per_call * learner.workers
        summary = {
            "samples": (1 + warm_up + timed) * samples_per_call,
            "samples_per_second": timed * samples_per_call / seconds,
            "metrics": {"train": {"loss": loss}},
        }
        (job.output / SUMMARY).write_text(json.dumps(summary))


def _train_to_target(job: Job, learner: Learner, calls: Iterator[np.ndarray], calls_per_epoch: int) -> None:
    """Writes the seconds since the first step, and the validation loss, after each epoch."""
    start, curve = time.perf_counter(), []
    while len(curve) < job.workload.epochs and not (curve and curve[-1][1] <= job.target_loss):
        for indices in islice(calls, calls_per_epoch):
            learner.train(indices)
        loss = learner.validation_loss()
        curve.append((time.perf_counter() - start, loss))
    if learner.rank == 0:
        (job.output / SUMMARY).write_text(json.dumps({"curve": curve}))


def _shuffled(rows: int, size: int) -> Iterator[np.ndarray]:
    """Endless blocks of row indices. What is left of an epoch opens the next, so that shapes never change."""
    rng = np.random.default_rng(0)
    order = np.empty(0, np.int32)
    while True:
        order = np.concatenate([order, rng.permutation(rows)], dtype=np.int32)
        whole = len(order) - len(order) % size
        yield from order[:whole].reshape(-1, size)
        order = order[whole:]


def _train_for(seconds: float, learner: Learner, calls: Iterator[np.ndarray]) -> tuple[int, float]:
    """Returns the calls made and the time they took. Reading the clock synchronises, so it is read seldom."""
    done, stretch, start = 0, 1, time.perf_counter()
    while True:
        for indices in islice(calls, stretch):
            learner.train(indices)
        done += stretch
        elapsed = learner.seconds_since(start)
        if elapsed >= seconds:
            return done, elapsed
        stretch = min(4 * done, int(done * (1.05 * seconds / elapsed - 1)) + 1)
