"""What is known of a run so far, folded from its events. Every monitor shows some view of it."""

import itertools
import os
import socket
import time
from collections import Counter, deque
from dataclasses import asdict, dataclass, field
from typing import Any

from trainer import events
from trainer.monitor.status import FIELDS, blank_status

RATE_SECONDS = 10  # the speed and the time left go by this much of the past


@dataclass
class RunState:
    run: str
    name: str
    metrics_url: str | None = None
    state: str = "starting"
    activity: str | None = None
    error: str | None = None
    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    total_steps: int | None = None
    steps_per_epoch: int = 1
    restarts: int = 0
    loss: float | None = None
    learning_rate: float | None = None
    gradient_norm: float | None = None
    validation: dict[str, float] = field(default_factory=dict)
    processes: list[events.Process] = field(
        default_factory=lambda: [events.Process("controller", 0, socket.gethostname(), os.getpid())]
    )
    # Counters never fall: after a recovery they wait for the replay to pass them.
    counted_steps: int = 0
    counted_samples: int = 0
    staleness: Counter[int] = field(default_factory=Counter)
    worker_seconds: list[dict[str, float]] = field(default_factory=list)
    started_at: float = field(default_factory=time.time)
    advanced_at: float | None = None
    checkpointed_at: float | None = None
    recent: deque[tuple[float, int, int]] = field(default_factory=deque)  # seconds, step, samples

    def update(self, event: events.Event) -> None:
        match event:
            case events.Preparing():
                self.activity = event.activity
            case events.Started():
                self.state, self.activity, self.advanced_at = "running", None, time.time()
                self.total_steps, self.steps_per_epoch = event.total_steps, event.steps_per_epoch
                self.restarts, self.processes = event.restarts, event.processes
                self.recent = deque([(0.0, 0, 0)] if event.step == event.restarts == 0 else [])
                self._move_to(event.step, event.samples)
            case events.Advanced():
                self._advance(event)
            case events.Evaluated():
                self.validation = event.metrics
            case events.Checkpointed():
                self.checkpointed_at = time.time()
            case events.Recovering():
                self.restarts, self.activity = event.restarts, "Recovering"
            case events.Ended(summary=summary):
                self.state, self.error, self.activity = event.state, event.error, None
                if summary:
                    self.step = self.counted_steps = summary["steps"]
                    self.samples = self.counted_samples = summary["samples"]
                    self.seconds, self.restarts = summary["train_seconds"], summary["restarts"]
                    self.validation = (summary.get("metrics") or {}).get("validation") or self.validation
                    self.recent = deque([(0.0, 0, 0), (self.seconds, self.step, self.samples)])

    @property
    def epoch(self) -> int:
        return -(-self.step // self.steps_per_epoch)

    @property
    def workers(self) -> int:
        return sum(process.role == "worker" for process in self.processes) if self.state == "running" else 0

    @property
    def samples_per_second(self) -> float | None:
        return self._rate(2)

    @property
    def seconds_left(self) -> float | None:
        """At most: early stopping may end the run sooner."""
        rate = self._rate(1)
        return (self.total_steps - self.step) / rate if rate and self.total_steps and self.state == "running" else None

    def status(self) -> dict[str, Any]:
        """The content of status.json."""
        values = {name: getattr(self, name) for name in FIELDS}
        return blank_status(self.run, self.name) | values | {"processes": [asdict(each) for each in self.processes]}

    def _move_to(self, step: int, samples: int) -> None:
        self.step, self.samples = step, samples
        self.counted_steps, self.counted_samples = max(self.counted_steps, step), max(self.counted_samples, samples)

    def _advance(self, event: events.Advanced) -> None:
        # A stretch that is partly a replay adds its new share, rounded so that the total stays whole.
        steps, new = max(1, event.step - self.step), max(0, event.step - self.counted_steps)
        running_totals = [
            total * min(new, steps) // steps for total in itertools.accumulate(event.staleness, initial=0)
        ]
        self.staleness.update({age: b - a for age, (a, b) in enumerate(itertools.pairwise(running_totals)) if b > a})
        for worker, seconds in enumerate(event.worker_seconds):
            if worker == len(self.worker_seconds):
                self.worker_seconds.append(dict.fromkeys(events.PHASES, 0.0))
            for phase in events.PHASES:
                self.worker_seconds[worker][phase] += seconds.get(phase, 0.0)
        self._move_to(event.step, event.samples)
        self.seconds, self.activity, self.advanced_at = event.seconds, None, time.time()
        self.loss, self.learning_rate, self.gradient_norm = event.loss, event.learning_rate, event.gradient_norm
        self.recent.append((event.seconds, event.step, event.samples))
        while len(self.recent) > 2 and self.recent[1][0] < event.seconds - RATE_SECONDS:
            self.recent.popleft()

    def _rate(self, index: int) -> float | None:
        if not self.recent or self.recent[-1][0] <= self.recent[0][0]:
            return None
        return (self.recent[-1][index] - self.recent[0][index]) / (self.recent[-1][0] - self.recent[0][0])
