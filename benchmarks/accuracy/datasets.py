"""The data sets, each as a `data` section that says no more than its files leave open."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

ADULT = "age work fnlwgt education years marital occupation relation race sex gain loss hours country income"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Table:
    file: str
    metric: str
    data: dict[str, Any]
    test_file: str | None = None
    pandas: dict[str, Any] = field(default_factory=dict)  # what read_csv needs to be told

    def prepare(self, folder: Path, scratch: Path, tuning: bool) -> dict[str, Any]:
        """Every fifth row is the test set, where there is no test file. Tuning takes a fifth of the rest instead."""
        lines = [line for line in (folder / self.file).read_bytes().splitlines(keepends=True) if line.strip()]
        header, train = ([], lines) if "columns" in self.data else (lines[:1], lines[1:])
        for _ in range((self.test_file is None) + tuning):
            train, test = [line for i, line in enumerate(train) if i % 5], train[::5]
        paths = {name: scratch / f"{name}-{self.file}" for name in ("train", "test")}
        paths["train"].write_bytes(b"".join(header + train))
        own_test = self.test_file and not tuning
        paths["test"].write_bytes((folder / self.test_file).read_bytes() if own_test else b"".join(header + test))
        return {"data": self.data | paths}


@dataclass(frozen=True)
class Images:
    model: str
    metric: str = "accuracy"

    def prepare(self, folder: Path, scratch: Path, tuning: bool) -> dict[str, Any]:
        train, test = _fashion("train"), _fashion("t10k")
        paths = {name: scratch / f"{name}-fashion.parquet" for name in ("train", "test")}
        for path, table in zip(paths.values(), (train[10_000:], train[:10_000]) if tuning else (train, test), strict=True):
            parquet.write_table(table, path)
        features = {"pixels": {"type": "vector", "shape": [28, 28, 1]}}
        return {"data": {"target": "label", "features": features} | paths, "model": {"type": self.model}}


def _fashion(part: str) -> pa.Table:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    pixels = pa.FixedSizeListArray.from_arrays(read("images-idx3", 16), 784)
    return pa.table({"pixels": pixels, "label": read("labels-idx1", 8)})


TABLES = {
    "adult": Table(
        "adult.data",
        "auc",
        {"columns": ADULT.split(), "target": "income", "labels": {">50K.": ">50K", "<=50K.": "<=50K"}},
        test_file="adult.test",
        pandas={"skipinitialspace": True, "comment": "|"},
    ),
    "housing": Table("housing.csv", "rmse", {"target": "median_house_value"}),
    "bank": Table("bank-full.csv", "auc", {"target": "y"}, pandas={"sep": ";"}),
    "letter": Table("letter.csv", "accuracy", {"target": "lettr"}),
    "avazu": Table("avazu.csv", "auc", {"target": "click", "ignore": ["id"], "features": {"*": "categorical"}}),
    "ratings": Table(
        "ratings.dat",
        "rmse",
        {
            "columns": ["user", "movie", "rating", "time"],
            "target": "rating",
            "task": "regression",
            "ignore": ["time"],
            "features": {"user": "categorical", "movie": "categorical"},
        },
        pandas={"sep": "::", "engine": "python"},
    ),
}
DATASETS = TABLES | {"fashion-mlp": Images("mlp"), "fashion-cnn": Images("cnn")}
