"""What is trained. The data, shardgrad's config and the peers' models all derive from these records."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

CORES = 2  # that every system gets; the distributed ones run a worker on each


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    numbers: int  # numeric inputs
    classes: int
    hidden: tuple[int, ...]  # widths of the ReLU layers; none is a linear model
    batch: int  # rows behind one update, over all workers
    optimizer: Literal["sgd", "adam", "adagrad"]
    lr: float
    epochs: int  # of shardgrad's run; the peers run for a given time
    vector: bool = False  # whether the file holds the numbers as one column
    hashed: int = 0  # text columns, each hashed into an embedding table
    buckets: int = 40_000
    embedding_dim: int = 16

    def __post_init__(self) -> None:
        if self.hashed and self.optimizer != "adagrad":
            raise ValueError(f"{self.name}: the peers have a sparse update for adagrad only")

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
        model: dict[str, Any] = {"type": "linear"}
        if self.hidden:
            model = {"type": "mlp", "hidden": list(self.hidden), "dropout": 0}
        if self.hashed:
            data["features"] = {"x*": "numeric", "c*": {"type": "hashed", "buckets": self.buckets}}
            model["embedding_dim"] = self.embedding_dim
        return {
            "name": self.name,
            "data": {**data, "validation": 0, "numeric": "standard"},
            "model": model,
            "optimizer": {"type": self.optimizer, "lr": self.lr, "schedule": "constant"},
            "training": {"epochs": self.epochs, "batch_size": self.batch, "mode": "sync"},
            "cluster": {"workers": CORES},
        }


WORKLOADS = {
    workload.name: workload
    for workload in [
        # name, rows, numbers, classes, hidden, batch, optimizer, lr, epochs
        Workload("linear", 200_000, 100, 2, (), 256, "sgd", 0.01, 200),
        Workload("tabular", 200_000, 54, 7, (128, 64), 512, "adam", 1e-3, 30),
        Workload("image", 60_000, 784, 10, (512, 256), 256, "adam", 1e-3, 6, vector=True),
        Workload("ctr", 300_000, 13, 2, (256, 128), 1024, "adagrad", 0.01, 3, hashed=26),
    ]
}
