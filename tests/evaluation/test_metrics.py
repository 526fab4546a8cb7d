import itertools
import json
import pickle

import numpy as np
import pytest
from sklearn import metrics as reference

from trainer.evaluation import Tally, metrics, ranking


def measure(task, outputs, target, weight=None, cuts=(), scale=1.0):
    weight = np.ones(len(target)) if weight is None else weight
    losses, tallies = np.arange(len(target), dtype=float), []
    for start, stop in itertools.pairwise([0, *cuts, len(target)]):
        tallies.append(Tally())
        tallies[-1].add(task, *(x[start:stop] for x in (outputs.reshape(len(target), -1), losses, target, weight)))
    return metrics(tallies, task, scale)


@pytest.fixture(params=[(), (0, 1, 1, 77, 499)], ids=["whole", "split"])
def cuts(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weight(request):
    return np.random.default_rng(1).choice([0, 0.5, 1, 7], 500) if request.param else None


def test_binary_metrics_equal_scikit_learns_with_ties(cuts, weight):
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=500).astype(float)
    logits = (target + rng.normal(size=500)).round()
    assert measure("binary", logits, target, weight, cuts) == pytest.approx(
        {
            "loss": np.average(np.arange(500), weights=weight),
            "accuracy": reference.accuracy_score(target, logits > 0, sample_weight=weight),
            "auc": reference.roc_auc_score(target, logits, sample_weight=weight),
            "average_precision": reference.average_precision_score(target, logits, sample_weight=weight),
        },
        rel=1e-12,
    )


def test_beyond_its_limit_a_ranking_is_small_close_and_the_same_however_it_is_cut(monkeypatch):
    monkeypatch.setattr(ranking, "MAX_POINTS", 2000)
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=50_000)
    logits = (target + rng.normal(size=50_000)).astype(np.float32)
    whole = measure("binary", logits, target)
    assert whole["auc"] == pytest.approx(reference.roc_auc_score(target, logits), abs=1e-4)
    assert measure("binary", logits, target, cuts=(7, 900, 4000, 30_000)) == whole
    kept = ranking.Ranking()
    kept.add(logits, target > 0, np.ones(50_000))
    assert len(pickle.dumps(kept)) < 2000 * 25


def test_multiclass_accuracy(cuts, weight):
    rng = np.random.default_rng(0)
    target, logits = rng.integers(3, size=500), rng.normal(size=(500, 3))
    expected = reference.accuracy_score(target, logits.argmax(1), sample_weight=weight)
    assert measure("multiclass", logits, target, weight, cuts)["accuracy"] == pytest.approx(expected)


def test_regression_metrics_are_in_the_targets_units_and_survive_a_large_mean(cuts, weight):
    rng = np.random.default_rng(0)
    target = 1e8 + rng.normal(size=500)
    outputs = target + rng.normal(size=500) / 2
    found = measure("regression", outputs, target, weight, cuts, scale=4)
    scores = {"rmse": reference.root_mean_squared_error, "mae": reference.mean_absolute_error, "r2": reference.r2_score}
    for name, score in scores.items():
        assert found[name] == pytest.approx(score(4 * target, 4 * outputs, sample_weight=weight), rel=1e-7)


def test_what_is_undefined_is_left_out():
    assert measure("binary", np.ones(3), np.ones(3)).keys() == {"loss", "accuracy"}
    assert measure("regression", np.ones(7), np.full(7, 0.1), cuts=(3,)).keys() == {"loss", "rmse", "mae"}
    assert measure("binary", np.ones(3), np.ones(3), np.zeros(3)) == {}
    json.dumps(measure("regression", np.full(3, np.nan), np.arange(3.0)), allow_nan=False)
