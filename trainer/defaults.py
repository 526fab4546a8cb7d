"""The defaults that depend on the data or on other keys. None depends on the number of workers."""

import math
from typing import Any, TypeVar

from trainer.config import Config
from trainer.config.section import Section
from trainer.data.rows import Schema

S = TypeVar("S", bound=Section)

OPTIMIZERS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 0.05, "schedule": "constant"},
    "adam": {"lr": 2e-3, "schedule": "cosine", "eps": 1e-8, "betas": (0.9, 0.999)},
    "adamw": {"lr": 2e-3, "schedule": "cosine", "eps": 1e-8, "betas": (0.9, 0.999), "weight_decay": 0.01},
    "adagrad": {"lr": 0.02, "schedule": "constant", "eps": 1e-10},
    "rmsprop": {"lr": 1e-3, "schedule": "cosine", "eps": 1e-8, "alpha": 0.99},
    "ftrl": {"lr": 0.05, "schedule": "constant", "eps": 1e-3},
}


def settle(config: Config, schema: Schema) -> Config:
    """The config with the learning keys that the user left open filled in."""
    model = config.model
    if model.type != "python":
        model = _filled(model, hidden=[256, 128], embedding_dim=16, dropout=0.1)
    optimizer = _filled(config.optimizer, **{"weight_decay": 0.0} | OPTIMIZERS[config.optimizer.type])
    training = _filled(config.training, batch_size=256 if schema.rows > 4000 else 32, early_stopping=10)
    if training.max_steps is None:
        steps_per_epoch = math.ceil(schema.rows / (training.batch_size or 1))
        training = _filled(training, epochs=min(max(3000 // steps_per_epoch, 3), 200))
    return config.model_copy(update={"model": model, "optimizer": optimizer, "training": training})


def _filled(section: S, **defaults: Any) -> S:
    return section.model_copy(update={key: value for key, value in defaults.items() if getattr(section, key) is None})
