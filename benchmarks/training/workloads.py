"""What is trained. The data, shardgrad's config and the peers' models all derive from these records."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

TRANSFORMER = Path(__file__).parents[2] / "configs" / "transformer.py"
CORES = 2  # that every system gets; the distributed ones run a worker on each


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    numbers: int  # numeric inputs
    classes: int
    hidden: tuple[int, ...]  # widths of the ReLU layers; none is a linear model
    batch: int  # rows behind one update, over all workers
    optimizer: Literal["sgd", "adam", "adamw", "adagrad", "rmsprop"]
    lr: float
    epochs: int  # of shardgrad's run; the peers run for a given time
    vector: bool = False  # whether the file holds the numbers as one column
    hashed: int = 0  # text columns, each hashed into an embedding table
    buckets: int = 40_000
    embedding_dim: int = 16
    skew: float | None = 1.2  # Zipf's exponent for their values; None for a uniform spread
    # Of the peers, only PyTorch's know the rest.
    model: Literal["mlp", "curves", "fm", "deepfm", "dcn", "cnn", "transformer"] = "mlp"
    momentum: float = 0
    dropout: float = 0
    clip_norm: float | None = None
    precision: Literal["float32", "float64"] = "float32"

    @property
    def is_sparse(self) -> bool:
        """Whether PyTorch is quicker with sparse gradients for the table."""
        return bool(self.hashed) and self.buckets > 4 * self.batch

    @property
    def side(self) -> int:
        """Of the square that the numbers make, for a model of images or sequences."""
        return math.isqrt(self.numbers)

    @property
    def binary(self) -> bool:
        return self.classes == 2

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each dense layer."""
        inputs = self.numbers + self.hashed * self.embedding_dim
        return list(pairwise([inputs, *self.hidden, 1 if self.binary else self.classes]))

    @property
    def flops(self) -> int:
        """Arithmetic in one sample's matrix products: forward, for the weights' gradients and for the inputs'."""
        weights = sum(inputs * outputs for inputs, outputs in self.layers)
        needless = self.numbers * self.layers[0][1]  # the data needs no gradient
        return 2 * (3 * weights - needless)

    def config(self, train: Path) -> dict[str, Any]:
        """The same job as a shardgrad config."""
        task = "binary" if self.binary else "multiclass"
        data: dict[str, Any] = {"train": str(train), "target": "y", "task": task}
        model: dict[str, Any] = {"type": "mlp" if self.model == "curves" else self.model}
        if self.hidden:
            model |= {"hidden": list(self.hidden), "dropout": self.dropout}
        elif self.model == "mlp":
            model = {"type": "linear"}
        if self.hashed:
            data["features"] = {"x*": "numeric", "c*": {"type": "hashed", "buckets": self.buckets}}
            model["embedding_dim"] = self.embedding_dim
        if self.model in ("cnn", "transformer"):
            data["features"] = {"pixels": {"type": "vector", "shape": [self.side, self.side]}}
        if self.model == "transformer":
            model = {"file": str(TRANSFORMER), "options": {"width": 64, "dropout": self.dropout}}
        rule = {"type": self.optimizer, "lr": self.lr, "momentum": self.momentum, "clip_norm": self.clip_norm}
        return {
            "name": self.name,
            "data": {**data, "validation": 0, "numeric": "auto" if self.model == "curves" else "standard"},
            "model": model,
            "optimizer": rule | {"schedule": "constant"},
            "training": {"epochs": self.epochs, "batch_size": self.batch, "precision": self.precision},
            "cluster": {"workers": CORES},
        }


# name, rows, numbers, classes, hidden, batch, optimizer, lr, epochs
LINEAR = Workload("linear", 200_000, 100, 2, (), 256, "sgd", 0.01, 200)
TABULAR = Workload("tabular", 200_000, 54, 7, (128, 64), 512, "adam", 1e-3, 30)
IMAGE = Workload("image", 60_000, 784, 10, (512, 256), 256, "adam", 1e-3, 6, vector=True)
CTR = Workload("ctr", 300_000, 13, 2, (256, 128), 1024, "adagrad", 0.01, 3, hashed=26)
MAIN = [LINEAR, TABULAR, IMAGE, CTR]

_SHORT, _CLICKS = replace(TABULAR, rows=100_000, epochs=20), replace(CTR, rows=100_000)
WIDE = [
    replace(_SHORT, name="odd", numbers=77, hidden=(301, 99, 33), classes=5, batch=200, optimizer="adamw", epochs=6),
    replace(_SHORT, name="deep", hidden=(64,) * 8, batch=128, epochs=8),
    replace(_SHORT, name="broad", numbers=256, hidden=(1024, 1024), batch=1024, rows=50_000, epochs=1),
    replace(_SHORT, name="batch-32", batch=32, epochs=15),
    replace(_SHORT, name="batch-8192", batch=8192),
    replace(_SHORT, name="momentum", optimizer="sgd", lr=0.01, momentum=0.9),
    replace(_SHORT, name="rmsprop", optimizer="rmsprop"),
    replace(_SHORT, name="dropout", dropout=0.2),
    replace(_SHORT, name="clipping", clip_norm=0.5),
    replace(_SHORT, name="float64", precision="float64", epochs=12),
    replace(_SHORT, name="default", model="curves", numbers=16, classes=2, batch=256, optimizer="adamw", dropout=0.2),
    replace(_CLICKS, name="fm", model="fm", hidden=(), epochs=15),
    replace(_CLICKS, name="deepfm", model="deepfm"),
    replace(_CLICKS, name="dcn", model="dcn", epochs=2),
    replace(IMAGE, name="cnn", model="cnn", hidden=(128,), batch=128, rows=30_000, epochs=1),
    replace(IMAGE, name="transformer", model="transformer", hidden=(), batch=64, rows=10_000, epochs=1, dropout=0.1),
]
WORKLOADS = {workload.name: workload for workload in MAIN + WIDE}
