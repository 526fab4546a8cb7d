"""The run's state machine. Starting, resuming, recovering and resizing are one thing: form a team from a checkpoint."""

import dataclasses
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

from trainer import events
from trainer.checkpoint import Checkpoint, Checkpoints, Progress
from trainer.errors import Diverged, Lost, RunError
from trainer.group import Group
from trainer.interrupts import Interrupts
from trainer.job import BEST, PARAMETERS
from trainer.plan import Plan
from trainer.run import save_model
from trainer.server.loop import MAX_STRETCH, Report
from trainer.team import SPLITS, Pieces, Team

STRETCH_SECONDS = 0.5  # between calls to the workers, which is also how long Ctrl-C may take
CHECKPOINT_SECONDS = 60
CHECKPOINT_COST = 0.015  # of the time, at most, unless the config names an interval
PROVEN_SECONDS = 1  # of training after a recovery. A checkpoint then shows that the run makes progress


class Controller:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        group: Group,
        checkpoints: Checkpoints,
        checkpoint: Checkpoint | None,
        observe: events.Observer,
        interrupts: Interrupts,
    ):
        self.plan, self.config, self.folder, self.group = plan, plan.config, folder, group
        self.checkpoints, self.observe, self.interrupts = checkpoints, observe, interrupts
        self._first, self.progress = checkpoint, checkpoint.progress if checkpoint else Progress()
        self.metrics: dict[str, dict[str, float]] = {}
        self.has_started = False
        self._origin = 0.0  # when the first step would have begun, had the run never been stopped
        self._failures = 0  # since the last checkpoint
        self._stretch = 1
        self._due = math.inf  # when the next checkpoint is
        self._saved = -1  # the step of the last one
        self._saving: Future[int] | None = None

    def run(self) -> bool:
        """Whether it finished. Otherwise it was asked to stop, and has a checkpoint."""
        checkpoint = self._first
        while True:
            try:
                team = self._form(checkpoint)
                with self.interrupts.deferred():
                    self._train(team)
                    self._checkpoint(team)
                    if self.interrupts.requested:
                        self._collect(wait=True)
                        return False
                if self._is_done:
                    self._finish(team)
                    return True
            except Lost as fault:
                self._recover(fault)
            self._collect(wait=True)
            checkpoint = self.checkpoints.latest()

    def summary(self, state: str) -> dict[str, Any]:
        progress, samples = self.progress, self.plan.order.samples(self.progress.step)
        return {
            "state": state,
            "steps": progress.step,
            "best_step": progress.best_step,
            "samples": samples,
            "train_seconds": progress.seconds,
            "samples_per_second": samples / progress.seconds if progress.seconds else 0.0,
            "restarts": progress.restarts,
            "max_staleness": progress.max_staleness,
            "metrics": self.metrics,
        }

    @property
    def saved_step(self) -> int:
        """Where a resumed run would start."""
        return max(self._saved, 0)

    @property
    def _is_done(self) -> bool:
        patience = self.config.training.early_stopping or math.inf
        return self.progress.step >= self.plan.total_steps or self.progress.worse >= patience

    def _form(self, checkpoint: Checkpoint | None) -> Team:
        before = self.progress
        self.progress = progress = checkpoint.progress if checkpoint else Progress()
        progress.restarts = max(progress.restarts, before.restarts)
        progress.max_staleness = max(progress.max_staleness, before.max_staleness)
        team = Team(self.group, self.plan, progress.step)
        if checkpoint:
            for pieces in self.checkpoints.pieces(checkpoint, self.plan.model.names):
                team.write(pieces)
        elif self.plan.parameters:
            team.set_parameters(self.plan.parameters)
        else:
            raise RunError(f"The checkpoints of {self.folder} have gone.")
        self._saved, self._stretch = progress.step if checkpoint else -1, 1
        self._schedule(PROVEN_SECONDS if self._failures else None)
        order = self.plan.order
        counts = progress.step, order.samples(progress.step), self.plan.total_steps, order.steps_per_epoch
        self.observe(events.Started(self.config, *counts, progress.restarts, team.processes))
        if not self.has_started:
            self.has_started, self._origin = True, time.monotonic() - progress.seconds
        return team

    def _recover(self, fault: Lost) -> None:
        self._collect(wait=True)
        if self.interrupts.requested:
            raise KeyboardInterrupt
        if self._failures >= self.config.cluster.max_restarts:
            raise RunError(
                f"The run failed: {fault}, after {self._failures} restarts without progress (cluster.max_restarts). "
                f"`shardgrad resume {self.folder}` continues from step {self.saved_step:,}."
            )
        self._failures += 1
        self.progress.restarts += 1
        self.observe(events.Recovering(self.progress.restarts, str(fault)))

    def _train(self, team: Team) -> None:
        """Until the run is done, is interrupted or can have a larger team."""
        progress, total = self.progress, self.plan.total_steps
        evaluate_every = self.config.training.evaluate_every_steps or self.plan.order.steps_per_epoch
        evaluate_every, save_every = evaluate_every * team.job.keeps_best, self.config.checkpoint.every_steps
        while not (self._is_done or self.interrupts.requested or self.group.can_grow()):
            start = progress.step
            pauses = [start - start % every + every for every in (evaluate_every, save_every) if every]
            stop, began = min(total, start + self._stretch, *pauses), time.monotonic()
            reports = team.advance(start, stop)
            progress.step, progress.seconds = stop, time.monotonic() - self._origin
            fits = STRETCH_SECONDS * (stop - start) / (time.monotonic() - began)
            self._stretch = max(int(min(fits, 32 * self._stretch, MAX_STRETCH)), 1)

            self._report(team, reports)
            evaluates = evaluate_every and (stop % evaluate_every == 0 or stop == total)
            self._end_epochs(start, reports, self._evaluate(team) if evaluates else {})
            self._collect()
            if time.monotonic() >= self._due or (save_every and stop % save_every == 0):
                self._checkpoint(team)

    def _report(self, team: Team, reports: list[Report]) -> None:
        progress, (losses, weights) = self.progress, np.sum([report.losses for report in reports], (0, 1))
        staleness = np.zeros(max(len(report.staleness) for report in reports), int)
        for report in reports:
            staleness[: len(report.staleness)] += report.staleness
        progress.max_staleness = max(progress.max_staleness, len(staleness) - 1)
        rate = team.job.optimizer.coefficients(np.array([progress.step - 1]), self.plan.total_steps)[0, 0]
        self.observe(
            events.Advanced(
                step=progress.step,
                samples=self.plan.order.samples(progress.step),
                seconds=progress.seconds,
                loss=float(losses / (weights or 1)),
                learning_rate=float(rate),
                gradient_norm=math.sqrt(sum(report.squares for report in reports)),
                staleness=staleness.tolist(),
                worker_seconds=[x.seconds for x, place in zip(reports, team.places, strict=True) if place.works],
            )
        )

    def _evaluate(self, team: Team) -> dict[str, float]:
        progress, metrics = self.progress, team.evaluate("validation")
        progress.worse += 1
        if metrics.get("loss", math.inf) < (math.inf if progress.best_loss is None else progress.best_loss):
            team.copy(PARAMETERS, BEST)
            progress.best_loss, progress.best_step, progress.worse = metrics["loss"], progress.step, 0
        self.observe(events.Evaluated(progress.step, progress.seconds, metrics))
        return metrics

    def _end_epochs(self, start: int, reports: list[Report], validation: dict[str, float]) -> None:
        """A stretch may hold many short epochs. Their times are spread evenly over it."""
        progress, per_epoch = self.progress, self.plan.order.steps_per_epoch
        pace = max(sum(report.seconds.values()) for report in reports) / (progress.step - start)
        for epoch, sums in enumerate(np.sum([report.losses for report in reports], 0), start // per_epoch + 1):
            losses, weights = progress.epoch_sums = (sums + progress.epoch_sums).tolist()
            step = min(epoch * per_epoch, progress.step)
            if step % per_epoch == 0 or self._is_done:
                seconds = progress.seconds - (progress.step - step) * pace
                metrics = validation if step == progress.step else {}
                self.observe(events.EpochEnded(epoch, step, seconds, losses / (weights or 1), metrics))
            if step % per_epoch == 0:
                progress.epoch_sums = [0.0, 0.0]

    def _checkpoint(self, team: Team) -> None:
        self._collect(wait=True)
        began, progress = time.monotonic(), dataclasses.replace(self.progress)
        if progress.step != self._saved:
            names, fingerprint = self.plan.model.names, self.plan.dataset.fingerprint
            self._saving = self.checkpoints.save(self._finite(team.read(team.job.kinds)), names, progress, fingerprint)
        self._schedule(stall=time.monotonic() - began)

    def _finite(self, state: Iterator[Pieces]) -> Iterator[Pieces]:
        for pieces in state:
            if not all(np.isfinite(values).all() for values in pieces.values()):
                raise Diverged(self.progress.step)
            yield pieces

    def _schedule(self, seconds: float | None = None, stall: float = 0.0) -> None:
        config = self.config.checkpoint
        usual = math.inf if config.every_steps else max(CHECKPOINT_SECONDS, stall / CHECKPOINT_COST)
        self._due = time.monotonic() + min(seconds or math.inf, config.every_seconds or usual)

    def _collect(self, wait: bool = False) -> None:
        """Takes note of a checkpoint that has been written. Training is worth more than one that could not be."""
        if self._saving is None or not (wait or self._saving.done()):
            return
        saving, self._saving = self._saving, None
        try:
            step = saving.result()
        except OSError as error:
            self.observe(events.Note(f"A checkpoint could not be written ({error}). The one before it is kept."))
        else:
            self._failures, self._saved = 0 if step > self._saved else self._failures, step
            self.plan.parameters = []
            self.observe(events.Checkpointed(step))

    def _finish(self, team: Team) -> None:
        if self.progress.best_loss is not None:
            team.copy(BEST, PARAMETERS)
        dataset = self.plan.dataset
        self.metrics = {split: team.evaluate(split) if getattr(dataset, split) else {} for split in SPLITS}
        try:
            save_model(self.folder, self.plan.model, team.parameters(), dataset.encoder)
        except OSError as error:
            raise RunError(f"Cannot save the model in {self.folder}: {error.strerror or error}.") from None
        self._collect(wait=True)
