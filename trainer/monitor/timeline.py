"""timeline.jsonl: the series that `report` draws, thinned so that the file grows with the logarithm of the steps."""

from collections import Counter
from pathlib import Path
from typing import Any

from trainer import events
from trainer.monitor.files import read_lines, to_json
from trainer.monitor.state import RunState
from trainer.monitor.status import FORMAT

SPACING = 1.005  # from one record's step to the next one's, at least


class Timeline:
    """Its totals (`staleness`, `worker_seconds`) run on from where an earlier process of the run left them."""

    def __init__(self, path: Path, state: RunState) -> None:
        self._state, end = state, 0
        for record, end in read_lines(path):  # noqa: B007
            if record["kind"] == "progress":
                state.staleness = Counter({int(age): count for age, count in record["staleness"].items()})
                state.worker_seconds = record["worker_seconds"]
        self._file = path.open("ab", buffering=0)
        self._file.truncate(end)
        self._progress_step = self._validation_step = self._step = 0
        self._loss_sum = 0.0
        self._evaluation: events.Evaluated | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._progress_step = self._validation_step = self._step = event.step
                self._write("start", format=FORMAT, step=event.step, workers=self._state.workers)
            case events.Advanced():
                self._loss_sum += event.loss * (event.step - self._step)
                self._step = event.step
                if event.step >= self._progress_step * SPACING:
                    self._write_progress()
            case events.Evaluated():
                self._evaluation = event
                if event.step >= self._validation_step * SPACING:
                    self._write_validation()
            case events.Recovering():
                self._write_pending()
                self._write("restart", step=self._step, seconds=self._state.seconds, cause=event.cause)
            case events.Ended():
                self._write_pending()

    def close(self) -> None:
        self._file.close()

    def _write_pending(self) -> None:
        self._write_progress()
        self._write_validation()

    def _write_progress(self) -> None:
        if self._step > self._progress_step:
            names = ("samples", "seconds", "learning_rate", "gradient_norm", "staleness", "worker_seconds")
            loss = self._loss_sum / (self._step - self._progress_step)
            self._write("progress", step=self._step, loss=loss, **{name: getattr(self._state, name) for name in names})
            self._progress_step, self._loss_sum = self._step, 0.0

    def _write_validation(self) -> None:
        if self._evaluation:
            self._write("validation", step=self._evaluation.step, metrics=self._evaluation.metrics)
            self._validation_step, self._evaluation = self._evaluation.step, None

    def _write(self, kind: str, **fields: Any) -> None:
        self._file.write(f"{to_json({'kind': kind, **fields})}\n".encode())
