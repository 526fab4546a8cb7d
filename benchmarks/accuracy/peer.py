"""scikit-learn on the same files."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, datasets, ensemble, impute, linear_model, metrics, neural_network, preprocessing
from sklearn.pipeline import make_pipeline

from benchmarks.accuracy.datasets import Table

SCORERS = {"auc": "roc_auc", "accuracy": "accuracy", "rmse": "neg_root_mean_squared_error"}


def boosting(table: Table, data: dict[str, Any], seed: int) -> float:
    """With default settings. Sparse data has too many categories for it, and gets a regularised linear model."""
    if table.sparse:
        linear = linear_model.LogisticRegression(C=0.1, max_iter=1000)
        return _score(
            table, data, make_pipeline(_one_hot(), linear_model.Ridge(3) if table.metric == "rmse" else linear)
        )
    kind = ensemble.HistGradientBoostingRegressor if table.metric == "rmse" else ensemble.HistGradientBoostingClassifier
    return _score(table, data, kind(random_state=seed))


def network(table: Table, data: dict[str, Any], seed: int) -> float:
    """With early stopping. It is not run on sparse data, where each step would update every category's weights."""
    keys = {"hidden_layer_sizes": (128, 64), "early_stopping": True, "random_state": seed}
    if table.metric == "rmse":
        scaler = preprocessing.StandardScaler()
        model = compose.TransformedTargetRegressor(neural_network.MLPRegressor(**keys), transformer=scaler)
    else:
        model = neural_network.MLPClassifier(**keys)
    return _score(table, data, make_pipeline(_one_hot(), model))


def _one_hot() -> compose.ColumnTransformer:
    categories = preprocessing.OneHotEncoder(handle_unknown="ignore")
    return compose.make_column_transformer(
        (categories, compose.make_column_selector(dtype_include="category")),
        remainder=make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
    )


def _score(table: Table, data: dict[str, Any], model: Any) -> float:
    train, known, test, hidden = _libsvm(data) if data["target"] == "label" else _delimited(table, data)
    return abs(metrics.get_scorer(SCORERS[table.metric])(model.fit(train, known), test, hidden))


def _libsvm(data: dict[str, Any]) -> list[Any]:
    train, known, test, hidden = datasets.load_svmlight_files([data["train"], data["test"]])
    return [pd.DataFrame(train.toarray()), known, pd.DataFrame(test.toarray()), hidden]


def _delimited(table: Table, data: dict[str, Any]) -> list[Any]:
    parts = []
    for name in ("train", "test"):
        frame = pd.read_csv(data[name], names=data.get("columns"), **table.pandas).drop(columns=data.get("ignore", []))
        target = frame.pop(data["target"]).replace(data.get("labels", {}))
        for column, dates in frame.select_dtypes("datetime").items():
            frame = frame.assign(**{column: dates.astype(np.int64)}, month=dates.dt.month, weekday=dates.dt.weekday)
        words = frame if "features" in data else frame.select_dtypes(exclude="number")
        labels = target if table.metric == "rmse" else target.factorize(sort=True)[0]
        parts += [frame.astype(dict.fromkeys(words, "category")), labels]
    return parts
