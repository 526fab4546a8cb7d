"""The learning rate of each step."""

import math

import numpy as np

from trainer.config import OptimizerConfig


def learning_rates(config: OptimizerConfig, steps: np.ndarray, total_steps: int) -> np.ndarray:
    """Steps count from 0. The rate rises during the warm-up, falls over the steps after it, and is never 0."""
    assert config.lr is not None, "the config is not settled"
    span = max(total_steps - config.warmup_steps, 1)
    done = np.clip(steps - config.warmup_steps, 0, span - 1)
    rates = config.lr * np.minimum((steps + 1) / max(config.warmup_steps, 1), 1)
    match config.schedule:
        case "cosine":
            return rates * np.sin(np.pi / 2 * (1 - done / span)) ** 2  # (1 + cos) / 2 would round to 0 in long runs
        case "linear":
            return rates * (1 - done / span)
        case "step":
            return rates * config.decay_factor ** (done // (config.decay_every_steps or math.ceil(span / 3)))
    return rates
