"""Finds a column that gives the target away."""

import numpy as np

from trainer.data.fit.statistics import Sample

ROWS = 4000


def gives_target_away(column: Sample, target: Sample, is_regression: bool) -> bool:
    """Whether rows that are neighbours in the column's order nearly always agree on the target."""
    if len(column.draws) != len(target.draws) or len(target.draws) < 30:
        return False
    # Ties fall in random order, so that a file sorted by its target looks like any other.
    rows = np.flatnonzero(target.draws <= target.draws.max() * ROWS / len(target.draws))
    rows = rows[np.argsort(target.draws[rows])]
    keys, labels = (_ordinals(sample, rows) for sample in (column, target))
    neighbours = labels[np.argsort(keys, kind="stable")]
    if is_regression:
        return bool(np.square(np.diff(neighbours)).sum() < 0.002 * np.square(np.diff(labels)).sum())
    by_chance = np.count_nonzero(np.diff(labels))
    borders = len(np.unique(labels)) - 1
    if column.values.type != "double":  # categories have no order, so only rows that share one are neighbours
        shared = np.diff(np.sort(keys)) == 0
        return bool(
            shared.mean() > 0.5
            and by_chance >= 20
            and np.diff(neighbours)[shared].astype(bool).sum() < 0.01 * by_chance
        )
    return bool(by_chance >= 20 and np.count_nonzero(np.diff(neighbours)) - borders < 0.01 * by_chance)


def _ordinals(sample: Sample, rows: np.ndarray) -> np.ndarray:
    values = sample.values.take(rows)
    return (values if values.type == "double" else values.dictionary_encode().indices).to_numpy()
