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
    order = np.argsort(keys, kind="stable")
    steps, by_chance = np.diff(labels[order]), np.diff(labels)
    borders = len(np.unique(labels)) - 1
    if column.values.type != "double":  # categories have no order, so only rows that share one are neighbours
        steps, borders = steps[np.diff(keys[order]) == 0], 0
    if 2 * len(steps) < len(by_chance) or np.count_nonzero(by_chance) < 20:
        return False
    if is_regression:
        return bool(np.square(steps).mean() < 0.002 * np.square(by_chance).mean())
    return bool(np.count_nonzero(steps) - borders < 0.01 * np.count_nonzero(by_chance))


def _ordinals(sample: Sample, rows: np.ndarray) -> np.ndarray:
    values = sample.values.take(rows)
    return (values if values.type == "double" else values.dictionary_encode().indices).to_numpy()
