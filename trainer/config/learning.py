"""The sections that decide what is learned: `model`, `optimizer` and `training`."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from trainer.config.section import Section, Text


class ModelConfig(Section):
    type: Literal["linear", "mlp", "fm", "deepfm", "dcn", "cnn", "python"] = Field("mlp", description="The model.")
    hidden: list[PositiveInt] = Field([256, 128], description="The widths of the hidden layers.")
    embedding_dim: int = Field(16, ge=1, description="The length of each category's vector.")
    dropout: float = Field(0.1, ge=0, lt=1, description="The share of hidden units dropped in training.")
    init_from: Text | None = Field(None, description="A run whose parameters and encoder to start from.")
    file: Text | None = Field(None, description="python: the file that defines `init`, `predict` and `loss`.")
    options: dict[str, Any] = Field(default_factory=dict, description="python: keyword arguments of `init`.")


class OptimizerConfig(Section):
    type: Literal["sgd", "adam", "adamw", "adagrad", "rmsprop", "ftrl"] = Field("adamw", description="The update rule.")
    lr: float = Field(1e-3, gt=0, description="The learning rate.")
    momentum: float = Field(0, ge=0, lt=1, description="sgd, rmsprop: the momentum.")
    betas: tuple[float, float] = Field((0.9, 0.999), description="adam, adamw: the decay of the two moments.")
    eps: float = Field(1e-8, ge=0, description="Added to the denominator of adaptive rules.")
    l1: float = Field(0, ge=0, description="ftrl: the L1 penalty.")
    l2: float = Field(0, ge=0, description="ftrl: the L2 penalty.")
    weight_decay: float | None = Field(None, ge=0, description="Default 0, except for adamw.")
    clip_norm: float | None = Field(None, gt=0, description="The largest norm of the whole gradient.")
    schedule: Literal["constant", "cosine", "linear", "step"] = Field("cosine", description="How the rate falls.")
    warmup_steps: int = Field(0, ge=0, description="Steps over which the rate rises from zero.")


class TrainingConfig(Section):
    epochs: int | None = Field(None, ge=1, description="Passes over the training rows.")
    max_steps: int | None = Field(None, ge=1, description="Updates; with `epochs`, whichever comes first.")
    batch_size: int = Field(256, ge=1, description="Rows behind one update, at any worker count.")
    mode: Literal["sync", "async"] = Field("sync", description="Whether workers wait for each other at every step.")
    max_staleness: int | None = Field(
        None, ge=0, description="async: the most updates by which a gradient may be old. Default max(8, 2 * workers)."
    )
    evaluate_every_steps: int | None = Field(None, ge=1, description="Default: once an epoch.")
    early_stopping: int = Field(5, ge=0, description="Evaluations without a better validation loss; 0 for never.")
    precision: Literal["float32", "float64"] = Field("float32", description="The type of parameters and data.")
