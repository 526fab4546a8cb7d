"""Optimizers: an elementwise update rule, and the numbers that it takes from the step."""

from trainer.config import OptimizerConfig
from trainer.optim.rules import SGD, Adagrad, Adam, AdamW, Ftrl, Optimizer, RMSprop

__all__ = ["Optimizer", "build"]

RULES = {"sgd": SGD, "adam": Adam, "adamw": AdamW, "adagrad": Adagrad, "rmsprop": RMSprop, "ftrl": Ftrl}


def build(config: OptimizerConfig) -> Optimizer:
    """The optimizer of a settled config."""
    return RULES[config.type](config)
