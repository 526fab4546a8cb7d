"""Metrics from partial sums, so that any split of the rows among workers gives the metrics of the whole."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from trainer.data.rows import Task
from trainer.evaluation.ranking import Ranking


@dataclass
class Tally:
    """What the metrics need to know of some rows."""

    sums: dict[str, float] = field(default_factory=dict)
    targets: list[tuple[float, float, float]] = field(default_factory=list)  # each part's weight, mean and spread
    ranking: Ranking = field(default_factory=Ranking)

    def add(self, task: Task, outputs: np.ndarray, losses: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
        if not weight.all():  # a row that weighs nothing counts for nothing, even if its loss is not finite
            outputs, losses, target, weight = (x[weight > 0] for x in (outputs, losses, target, weight))
        if not len(weight):
            return
        weights = weight.astype(np.float64)
        values = {"weight": np.ones(len(weights)), "loss": losses}
        if task == "multiclass":
            values["accuracy"] = outputs.argmax(1) == target
        elif task == "binary":
            values["accuracy"] = (outputs[:, 0] > 0) == (target > 0)
            self.ranking.add(outputs[:, 0], target > 0, weights)
        else:
            errors = outputs[:, 0].astype(np.float64) - target
            values |= {"squared": errors**2, "absolute": abs(errors)}
            mean = target[0] + np.average(target.astype(np.float64) - target[0], weights=weights)
            self.targets.append((weights.sum(), mean, weights @ (target - mean) ** 2))
        for name, value in values.items():
            self.sums[name] = self.sums.get(name, 0.0) + float(weights @ value)


def metrics(tallies: Iterable[Tally], task: Task, target_scale: float = 1.0) -> dict[str, float]:
    """The loss and the task's metrics. One that is undefined or not finite, as AUC is for one class, is left out."""
    sums: Counter[str] = Counter()
    targets, ranking = [], Ranking()
    for tally in tallies:
        sums.update(tally.sums)
        targets += tally.targets
        ranking.merge(tally.ranking)
    if not sums:
        return {}
    means = {name: total / sums["weight"] for name, total in sums.items()}
    found = {"loss": means["loss"]}
    if task == "regression":
        found |= {"rmse": math.sqrt(means["squared"]) * target_scale, "mae": means["absolute"] * target_scale}
        if spread := _spread(*np.array(targets).T):
            found["r2"] = 1 - sums["squared"] / spread
    else:
        found["accuracy"] = means["accuracy"]
    if task == "binary":
        found |= ranking.areas()
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}


def _spread(weights: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> float:
    """The sum of squares about the mean, from its parts'. Unlike raw sums of squares, it survives a large mean."""
    means = means - means[0]
    return float(spreads.sum() + weights @ (means - np.average(means, weights=weights)) ** 2)
