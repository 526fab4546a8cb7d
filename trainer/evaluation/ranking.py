"""The areas under the ROC and precision-recall curves, in bounded memory."""

from typing import NamedTuple

import numpy as np

MAX_POINTS = 2**20


class Points(NamedTuple):
    keys: np.ndarray  # integers in the order of the logits
    positive: np.ndarray  # the weight of the positive rows at each
    negative: np.ndarray


class Ranking:
    """A point for each distinct logit. Beyond MAX_POINTS, the logits lose just enough of their last bits to fit.

    How many they lose depends on the rows alone, not on how they were divided among rankings.
    """

    def __init__(self) -> None:
        self._parts: list[Points] = []
        self._size = self._dropped = 0
        self._has_nan = False

    def add(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        self._has_nan |= bool(np.isnan(logits).any())
        bits = (logits.astype(np.float64) + 0.0).view(np.int64)  # adding 0 turns -0 into 0
        self._append(Points(bits ^ (bits >> 63 & 2**63 - 1), weights * labels, weights * ~labels))

    def merge(self, other: "Ranking") -> None:
        self._has_nan |= other._has_nan
        self._dropped = max(self._dropped, other._dropped)
        for part in other._parts:
            self._append(part)

    def areas(self) -> dict[str, float]:
        """Nothing where they are undefined."""
        _, positive, negative = (column[::-1] for column in self._compact())
        if self._has_nan or not (positive.any() and negative.any()):
            return {}
        hits, false_alarms = np.cumsum(positive), np.cumsum(negative)
        return {
            "auc": negative @ (hits - positive / 2) / (hits[-1] * false_alarms[-1]),
            "average_precision": positive @ (hits / (hits + false_alarms)) / hits[-1],
        }

    def _append(self, part: Points) -> None:
        self._parts.append(part)
        self._size += len(part.keys)
        if self._size > 1.5 * MAX_POINTS:
            self._compact()

    def _compact(self) -> Points:
        keys = np.concatenate([part.keys for part in self._parts])
        order = np.argsort(keys)
        keys = keys[order]
        while np.count_nonzero(changes := keys[1:] >> self._dropped != keys[:-1] >> self._dropped) >= MAX_POINTS:
            self._dropped += 1
        starts = np.flatnonzero(np.append(True, changes))
        sums = (np.add.reduceat(np.concatenate([x[i] for x in self._parts])[order], starts) for i in (1, 2))
        self._parts, self._size = [Points(keys[starts], *sums)], len(starts)
        return self._parts[0]
