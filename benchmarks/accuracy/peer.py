"""scikit-learn on the same files, with default settings."""

from typing import Any

import pandas as pd
from sklearn import ensemble, linear_model, metrics, pipeline, preprocessing

from benchmarks.accuracy.datasets import Table

SCORERS = {"auc": "roc_auc", "accuracy": "accuracy", "rmse": "neg_root_mean_squared_error"}


def score(table: Table, data: dict[str, Any], seed: int) -> float:
    """Gradient boosting; or, where all columns are categories and too large for it, a regularised linear model."""
    train, test = (pd.read_csv(data[name], names=data.get("columns"), **table.pandas) for name in ("train", "test"))
    train, test = (frame.drop(columns=data.get("ignore", [])) for frame in (train, test))
    known, hidden = (frame.pop(data["target"]).replace(data.get("labels", {})) for frame in (train, test))
    regression = table.metric == "rmse"
    if "features" in data:
        linear = linear_model.Ridge(3) if regression else linear_model.LogisticRegression(C=0.3, max_iter=1000)
        model = pipeline.make_pipeline(preprocessing.OneHotEncoder(handle_unknown="ignore"), linear)
    else:
        words = dict.fromkeys(train.select_dtypes(exclude="number"), "category")
        train, test = train.astype(words), test.astype(words)
        kind = ensemble.HistGradientBoostingRegressor if regression else ensemble.HistGradientBoostingClassifier
        model = kind(random_state=seed)
    return abs(metrics.get_scorer(SCORERS[table.metric])(model.fit(train, known), test, hidden))
