"""A traced model. It is data alone, so workers and saved runs need none of its author's code."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff import Graph, serialize, tree
from autodiff.nn import Bag
from autodiff.tensor import Array
from trainer.data.rows import Task

GRAPHS = ("train_loss", "score")


class Sample(NamedTuple):
    """One encoded row."""

    numbers: Array  # (width,)
    categories: Array  # (columns,), int32
    bags: tuple[Bag, ...]  # in the order of `Schema.bags`
    target: Array


@dataclass(frozen=True, eq=False)
class Model:
    task: Task
    names: tuple[str, ...]  # the parameters' dotted paths
    train_loss: Graph  # (params, sample, key) -> loss, with dropout drawn from the key
    score: Graph  # (params, sample) -> (outputs, loss), with dropout off

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: node.shape for name, node in zip(self.names, self.score.inputs, strict=False)}

    @property
    def sample(self) -> Sample:
        """The graph's inputs for a row, which carry their shapes and dtypes."""
        leaves: Any = self.score.arguments.unflatten(self.score.inputs)
        return leaves[1]

    @property
    def dtype(self) -> np.dtype:
        return self.sample.numbers.dtype

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The model as JSON data, and its graphs' constants by name."""
        data: dict[str, Any] = {"task": self.task, "names": list(self.names), "bags": len(self.sample.bags)}
        constants: dict[str, np.ndarray] = {}
        for graph in GRAPHS:
            data[graph], own = serialize.to_data(getattr(self, graph))
            constants |= {f"{graph}.{name}": value for name, value in own.items()}
        return data, constants

    @staticmethod
    def from_data(data: dict[str, Any], constants: dict[str, np.ndarray]) -> "Model":
        def graph(name: str, arguments: Any, results: Any) -> Graph:
            own = {key.partition(".")[2]: value for key, value in constants.items() if key.startswith(f"{name}.")}
            flat = serialize.from_data(data[name], own)
            return dataclasses.replace(flat, arguments=tree.flatten(arguments)[1], results=tree.flatten(results)[1])

        params, sample = [0] * len(data["names"]), Sample(0, 0, (Bag(0, 0, 0, 0),) * data["bags"], 0)
        return Model(
            data["task"],
            tuple(data["names"]),
            graph("train_loss", (params, sample, 0), 0),
            graph("score", (params, sample), (0, 0)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_data, self.to_data()
