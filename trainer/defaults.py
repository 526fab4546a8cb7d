"""The defaults that depend on the data or on other keys. None depends on the number of workers."""

import math
from typing import Any, TypeVar

from trainer.config import Config, ModelConfig, OptimizerConfig, TrainingConfig
from trainer.config.section import Section
from trainer.data.rows import Schema
from trainer.models.embeddings import embedded_widths

S = TypeVar("S", bound=Section)

OPTIMIZERS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 0.02, "schedule": "constant"},
    "adam": {"lr": 3e-3, "schedule": "cosine", "eps": 1e-8, "betas": (0.9, 0.999)},
    "adamw": {"lr": 3e-3, "schedule": "cosine", "eps": 1e-8, "betas": (0.9, 0.999)},
    "adagrad": {"lr": 0.02, "schedule": "constant", "eps": 1e-10},
    "rmsprop": {"lr": 1e-3, "schedule": "cosine", "eps": 1e-8, "alpha": 0.99},
    "ftrl": {"lr": 0.05, "schedule": "constant", "eps": 1e-3},
}
NETWORKS = ("mlp", "deepfm", "dcn", "cnn")
MANY_ROWS = 200_000
BATCH_SIZES = {0: 32, 2000: 128, 10_000: 256, MANY_ROWS: 512, 1_000_000: 1024}  # from so many rows on
STEPS = 3000  # that a run on a small file takes
TOTAL_DECAY = 6  # rate times weight decay times steps: how far a run forgets matters more than the decay itself


def settle(config: Config, schema: Schema, rows: int | None = None) -> Config:
    """The config with the learning keys that the user left open filled in.

    `rows` are those to train on, where they are not the ones that the encoder was fitted on.
    """
    rows, numeric = rows or schema.rows, config.data.numeric
    model = _model(config.model, schema, numeric)
    training = _training(config.training, model, schema, rows)
    optimizer = _optimizer(config.optimizer, model, training, schema, rows, numeric)
    return config.model_copy(update={"model": model, "optimizer": optimizer, "training": training})


def settle_optimizer(optimizer: OptimizerConfig) -> OptimizerConfig:
    """Fills in what does not depend on the model or the data."""
    return _filled(optimizer, weight_decay=0.0, **OPTIMIZERS[optimizer.type])


def _model(model: ModelConfig, schema: Schema, numeric: str | None) -> ModelConfig:
    if model.type == "python":
        return model
    if model.type == "cnn":
        model = _filled(model, hidden=[128], dropout=0.25)
    # Where rows are many, or each label says much, a larger network helps. Elsewhere it learns the noise.
    is_rich = schema.task == "multiclass" or schema.rows >= MANY_ROWS
    return _filled(
        model,
        hidden=[256, 128] if is_rich else [128, 64],
        embedding_dim=32 if schema.bags else 8,
        dropout=0.1 if is_rich else 0.2,
        embedding_noise=0.4 if numeric == "auto" and model.dropout != 0 else 0.0,
        wide=numeric == "auto" and model.type == "mlp",
    )


def _training(training: TrainingConfig, model: ModelConfig, schema: Schema, rows: int) -> TrainingConfig:
    usual = max(size for least, size in BATCH_SIZES.items() if rows >= least)
    batch_size = training.batch_size or (min(usual, 128) if model.type == "cnn" else usual)
    steps_per_epoch = math.ceil(rows / batch_size)
    if training.max_steps is None:
        epochs = max(STEPS / steps_per_epoch, min(20, 20 * (100_000 / rows) ** 0.5), 2)
        if model.init_from or (model.type != "python" and _is_sparse(schema)):
            epochs = min(epochs, max(10, 300 / steps_per_epoch))
        training = _filled(training, epochs=min(round(epochs), 100 if model.type in NETWORKS else 500))
    evaluations = _total_steps(training, steps_per_epoch) // (training.evaluate_every_steps or steps_per_epoch)
    # Much of the gain comes late, as the rate falls, so the wait grows with the run.
    return _filled(training, batch_size=batch_size, early_stopping=max(5, evaluations // 2))


def _optimizer(
    optimizer: OptimizerConfig,
    model: ModelConfig,
    training: TrainingConfig,
    schema: Schema,
    rows: int,
    numeric: str | None,
) -> OptimizerConfig:
    assert training.batch_size
    if optimizer.type in ("adam", "adamw"):
        rate = _adam_rate(model, schema, training.batch_size)
        optimizer = _filled(optimizer, lr=_rounded(rate / 10 if model.init_from else rate))  # keeps what was learned
    if optimizer.type == "adamw" and model.type != "python" and numeric != "raw":  # decay assumes weights near 1
        assert optimizer.lr
        steps = _total_steps(training, math.ceil(rows / training.batch_size))
        optimizer = _filled(optimizer, weight_decay=_rounded(min(0.3, TOTAL_DECAY / (optimizer.lr * steps))))
        if numeric == "auto" and (schema.categories or schema.bags):
            # Adam would move a category seen once as far as one seen often. A large eps keeps small gradients small.
            optimizer = _filled(optimizer, eps=_rounded(min(3e-4, 0.04 / training.batch_size)))
    return settle_optimizer(optimizer)


def _adam_rate(model: ModelConfig, schema: Schema, batch_size: int) -> float:
    """Adam moves every weight about as far, so more inputs to a unit, or noisier steps, need a lower rate."""
    if model.type not in NETWORKS:
        return 0.01
    inputs = schema.width + sum(embedded_widths(schema, model.embedding_dim or 0).values())
    rate = 3e-3 if model.type == "cnn" else max(1e-3, 2.5 / max(inputs, *model.hidden or [1]))
    return min(rate, 0.01 * min(batch_size / 256, 1) ** 0.5)


def _is_sparse(schema: Schema) -> bool:
    """With so many categories for its rows, a model learns them by heart within a few epochs."""
    return sum(schema.categories.values()) + sum(schema.bags.values()) > max(schema.rows / 20, 500)


def _total_steps(training: TrainingConfig, steps_per_epoch: int) -> int:
    return min(filter(None, [training.max_steps, training.epochs and training.epochs * steps_per_epoch]))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _filled(section: S, **defaults: Any) -> S:
    return section.model_copy(update={key: value for key, value in defaults.items() if getattr(section, key) is None})
