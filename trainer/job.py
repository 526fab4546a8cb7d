"""All that a process needs to know to take part in a run. It is data and machine code: none of the user's Python."""

from dataclasses import dataclass

from trainer.models import Model
from trainer.optim import Optimizer
from trainer.order import Order
from trainer.server.sharding import Sharding
from trainer.worker.programs import Programs

PARAMETERS, BEST = "parameters", "best"  # kinds of state, beside the optimizer's slots


@dataclass(frozen=True)
class Job:
    model: Model
    programs: Programs
    optimizer: Optimizer
    order: Order
    sharding: Sharding
    first_step: int  # of this group of processes; a recovery makes a new Job
    total_steps: int
    max_staleness: int | None  # None in sync mode
    clip_norm: float | None
    keeps_best: bool
    parted: bool  # whether hosts hold only their workers' lanes of the rows

    @property
    def is_async(self) -> bool:
        return self.max_staleness is not None

    @property
    def lookahead(self) -> float:
        """The share of the last update that momentum is expected to repeat while a gradient is on its way."""
        config = self.optimizer.config
        momentum = config.betas[0] if config.betas else config.momentum
        return momentum * (1 - 1 / self.sharding.workers) if self.max_staleness else 0.0

    @property
    def kinds(self) -> list[str]:
        """What shards hold for each element of a parameter."""
        return [PARAMETERS, *self.optimizer.slots, *[BEST] * self.keeps_best]
