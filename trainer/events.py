"""What the controller tells its observers. Counts and times are totals since the run's first step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from trainer.config import Config

PHASES = ("data", "compute", "wait", "exchange")


@dataclass(frozen=True)
class Process:
    role: Literal["controller", "worker", "server"]
    rank: int
    host: str
    pid: int


@dataclass(frozen=True)
class Preparing:
    """Work before the first step, such as reading the data."""

    activity: str
    fraction: float | None = None


@dataclass(frozen=True)
class Note:
    """Something the user should know, such as the task that was inferred."""

    text: str


@dataclass(frozen=True)
class Started:
    """Steps are about to be taken: at the start, on resuming, and after each recovery."""

    config: Config  # with every default filled in
    step: int
    samples: int
    total_steps: int
    steps_per_epoch: int
    restarts: int
    processes: list[Process]


@dataclass(frozen=True)
class Advanced:
    """A stretch of steps was taken. After a recovery, `step` and `samples` start again from the checkpoint's."""

    step: int
    samples: int
    seconds: float
    loss: float  # the mean over the stretch
    learning_rate: float
    gradient_norm: float
    staleness: list[int]  # how many of the workers' gradients in the stretch were 0, 1, 2, ... updates old
    worker_seconds: list[dict[str, float]]  # what each worker spent on each of PHASES in the stretch


@dataclass(frozen=True)
class Evaluated:
    step: int
    seconds: float
    metrics: dict[str, float]  # on the validation rows


@dataclass(frozen=True)
class EpochEnded:
    """Follows the evaluation at the same step. The last epoch may be partial; after a recovery one may come again."""

    epoch: int
    step: int
    seconds: float
    train_loss: float  # the mean over the epoch's steps
    validation: dict[str, float]  # empty unless evaluated at this step


@dataclass(frozen=True)
class Checkpointed:
    step: int


@dataclass(frozen=True)
class Recovering:
    restarts: int
    cause: str


@dataclass(frozen=True)
class Ended:
    """The last event of every run, also of one that fails."""

    state: Literal["finished", "stopped", "failed"]
    summary: dict[str, Any]  # as in summary.json; empty if no step was taken
    error: str | None = None


Event = Preparing | Note | Started | Advanced | Evaluated | EpochEnded | Checkpointed | Recovering | Ended
Observer = Callable[[Event], None]
