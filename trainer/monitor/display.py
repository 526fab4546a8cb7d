"""Progress on standard error: a bar on a terminal, and otherwise a plain line now and then."""

import contextlib
import sys
import time
from typing import Any

from trainer import events
from trainer.monitor import wording
from trainer.monitor.state import RunState

LINE_SECONDS = 5
WORSE_THAN_THE_MEAN = -0.1  # r2, by more than noise explains


class Lines:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._activity = ""
        self._printed_at, self._printed_step = 0.0, 0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Note():
                self.print(event.text)
            case events.Recovering():
                self.print(f"Restart {event.restarts}: {event.cause}")
            case events.Started(step=step):
                self._printed_at = time.monotonic() - LINE_SECONDS + 1  # the very first steps say little of the speed
                workers = self._state.workers
                self.print(
                    f"Training on {workers} worker{'s' * (workers != 1)}, "
                    f"{f'from step {step:,} of ' if step else ''}{event.total_steps:,} steps. "
                    f"Metrics: {self._state.metrics_url}"
                )
                if step >= event.total_steps:
                    self.print("No step is left. To train on, raise training.epochs, and training.max_steps if set.")
            case events.Preparing() | events.Advanced() | events.Ended():
                self.show(event)
        if isinstance(event, events.Ended) and event.state == "finished" and event.summary:
            self._advise(event.summary)

    def _advise(self, summary: dict[str, Any]) -> None:
        if summary["steps"] < (self._state.total_steps or 0):
            self.print(
                "Stopped early and saved the best model: the validation loss no longer fell. "
                "training.early_stopping=0 trains to the end."
            )
        if summary["metrics"].get("train", {}).get("r2", 0) < WORSE_THAN_THE_MEAN:
            self.print(
                "The model fits its training rows worse than their mean does. Try another optimizer.lr or more "
                "training.epochs. In your own model, write each parameter so that its size is near 1."
            )

    def show(self, event: events.Event) -> None:
        state = self._state
        if isinstance(event, events.Preparing):
            if event.activity != self._activity:
                self._activity = event.activity
                self.print(event.activity)
        elif state.step != self._printed_step and (
            isinstance(event, events.Ended) or time.monotonic() > self._printed_at + LINE_SECONDS
        ):
            self._printed_at, self._printed_step = time.monotonic(), state.step
            self.print(f"step {state.step:,}/{state.total_steps or 0:,}  {wording.progress(state.status())}")

    def print(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed pipe or terminal is no reason to lose a run
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class Bar(Lines):
    def __init__(self, state: RunState) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        super().__init__(state)
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False)
        self._task = self._bar.add_task("Starting", total=None)
        self._bar.start()

    def show(self, event: events.Event) -> None:
        state = self._state
        if isinstance(event, events.Preparing):
            self._bar.update(self._task, description=event.activity)
            if event.fraction is not None:
                self._bar.update(self._task, completed=event.fraction, total=1)
        elif state.total_steps and (isinstance(event, events.Ended) or time.monotonic() > self._printed_at + 0.1):
            self._printed_at = time.monotonic()
            text = wording.progress(state.status())
            self._bar.update(self._task, description=text, completed=state.step, total=state.total_steps)

    def print(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def close(self) -> None:
        self._bar.live.transient = not self._state.step
        with contextlib.suppress(OSError):
            self._bar.stop()


def display(state: RunState) -> Lines:
    return Bar(state) if sys.stderr.isatty() else Lines(state)
