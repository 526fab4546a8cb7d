"""The sections that decide what is learned: `model`, `optimizer` and `training`.

A key whose default depends on the data or on other keys is None here, until `trainer.defaults` settles it.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from trainer.config.section import Section, Text, as_list, as_text

FUNCTIONS = ("init", "predict", "loss")
SETTINGS = ("hidden", "embedding_dim", "dropout", "embedding_noise", "wide", "cross_layers", "channels")  # of built-ins
MAX_WIDTH = 2**16
MAX_LAYERS = 100

# The optimizers that have each setting. Any other refuses it, unless it is off.
OWNERS = {
    "momentum": ("sgd", "rmsprop"),
    "nesterov": ("sgd",),
    "betas": ("adam", "adamw"),
    "alpha": ("rmsprop",),
    "l1": ("ftrl",),
    "l2": ("ftrl",),
}


def _code(value: Any) -> Any:
    if isinstance(value, Mapping) and value.keys() <= set(FUNCTIONS):
        return dict(value)
    if not isinstance(value := as_text(value), str) or not value:
        raise ValueError("should be the path of a Python file")
    return value


Code = Annotated[Any, PlainValidator(_code, json_schema_input_type=str)]  # a path, or functions by name
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Widths = Annotated[list[Width], Field(max_length=MAX_LAYERS), BeforeValidator(as_list)]
Share = Annotated[float, Field(ge=0, lt=1)]


class ModelConfig(Section):
    type: Literal["linear", "mlp", "fm", "deepfm", "dcn", "cnn", "python"] = Field(
        default="mlp", description="A built-in model, or `python` for your own."
    )
    hidden: Widths | None = Field(default=None, description="The widths of the hidden layers. Default: by the data.")
    embedding_dim: Width | None = Field(default=None, description="The length of each category's vector.")
    dropout: Share | None = Field(default=None, description="The share of hidden units dropped in training.")
    embedding_noise: float | None = Field(
        default=None,
        ge=0,
        description="mlp, fm, deepfm, dcn: the most that training adds to a category's vector at random.",
    )
    wide: bool | None = Field(
        default=None, description="mlp: also learn from each category directly, and from how common it is."
    )
    cross_layers: int = Field(default=2, ge=1, le=MAX_LAYERS, description="dcn: the number of cross layers.")
    channels: Widths = Field(default=[16, 32], description="cnn: the filters of each convolution.")
    init_from: Text | None = Field(default=None, description="A run whose parameters and encoder to start from.")
    file: Code | None = Field(default=None, description="python: the file that defines `init`, `predict` and `loss`.")
    options: dict[str, Any] = Field(default_factory=dict, description="python: keyword arguments of `init`.")

    @model_validator(mode="before")
    @classmethod
    def _own_code(cls, keys: Any) -> Any:
        """From Python, the functions themselves may stand in place of `file`. Either implies the type."""
        if not isinstance(keys, Mapping):
            return keys
        functions = {name: keys[name] for name in FUNCTIONS if callable(keys.get(name))}
        if functions and keys.get("file") is None:
            keys = {key: value for key, value in keys.items() if key not in functions} | {"file": functions}
        return keys if keys.get("file") is None else {"type": "python", **keys}

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        if self.type != "python" and (self.file or self.options):
            raise ValueError(f"`file` and `options` are for `type: python`, not {self.type}")
        if self.type == "python" and not self.file:
            raise ValueError("`type: python` needs `file`, the Python file that defines `init` and `predict`")
        if self.type == "python" and (given := [key for key in SETTINGS if self._differs(key)]):
            raise ValueError(f"`{given[0]}` reaches a python model only under `options`")
        return self

    def _differs(self, key: str) -> bool:
        return bool(getattr(self, key)) and getattr(self, key) != ModelConfig.model_fields[key].default


class OptimizerConfig(Section):
    type: Literal["sgd", "adam", "adamw", "adagrad", "rmsprop", "ftrl"] = Field(
        default="adamw", description="The update rule."
    )
    lr: float | None = Field(default=None, gt=0, description="The learning rate. Default: by optimizer and model.")
    momentum: Share = Field(default=0.0, description="sgd, rmsprop: the momentum.")
    nesterov: bool = Field(default=False, description="sgd: use Nesterov's momentum.")
    betas: tuple[Share, Share] | None = Field(
        default=None, description="adam, adamw: the decay of the two moments. Default [0.9, 0.999]."
    )
    alpha: Share | None = Field(default=None, description="rmsprop: the decay of the mean square. Default 0.99.")
    eps: float | None = Field(
        default=None, ge=1e-30, description="Added to the root in adaptive rules: 1e-8; adagrad 1e-10; ftrl 1e-3."
    )
    l1: float = Field(default=0.0, ge=0, description="ftrl: the L1 penalty.")
    l2: float = Field(default=0.0, ge=0, description="ftrl: the L2 penalty.")
    weight_decay: float | None = Field(default=None, ge=0, description="Default 0, except for adamw.")
    clip_norm: float | None = Field(default=None, gt=0, description="The largest norm of the whole gradient.")
    schedule: Literal["constant", "cosine", "linear", "step"] | None = Field(
        default=None, description="How the rate falls. Default: constant for sgd, adagrad and ftrl, else cosine."
    )
    warmup_steps: int = Field(default=0, ge=0, description="Steps over which the rate rises from zero.")
    decay_every_steps: int | None = Field(
        default=None, ge=1, description="step schedule: the steps between drops. Default: a third of the run."
    )
    decay_factor: float = Field(default=0.1, gt=0, le=1, description="step schedule: what a drop multiplies by.")

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        for key, owners in OWNERS.items():
            if getattr(self, key) and self.type not in owners:
                raise ValueError(f"`{key}` is for the type {' or '.join(owners)}, not {self.type}")
        if self.nesterov and not self.momentum:
            raise ValueError("`nesterov` needs a `momentum` above 0")
        if self.decay_every_steps and self.schedule != "step":
            raise ValueError("`decay_every_steps` is for `schedule: step`")
        return self


class TrainingConfig(Section):
    epochs: int | None = Field(default=None, ge=1, description="Passes over the training rows. Default: by the data.")
    max_steps: int | None = Field(default=None, ge=1, description="Updates; with `epochs`, whichever comes first.")
    batch_size: int | None = Field(
        default=None, ge=1, description="Rows behind one update, at any worker count. Default: by the data."
    )
    mode: Literal["sync", "async"] = Field(
        default="sync", description="Whether workers wait for each other at every step."
    )
    max_staleness: int | None = Field(
        default=None,
        ge=0,
        description="async: the most updates by which a gradient may be old. Default max(8, 2 * workers).",
    )
    evaluate_every_steps: int | None = Field(default=None, ge=1, description="Default: once an epoch.")
    early_stopping: int | None = Field(
        default=None, ge=0, description="Evaluations without a better validation loss; 0 for never."
    )
    precision: Literal["float32", "float64"] = Field(default="float32", description="The type of parameters and data.")
