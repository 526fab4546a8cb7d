"""The data sets, each as a config that says no more than its files leave open."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from sklearn import datasets

ADULT = "age work fnlwgt education years marital occupation relation race sex gain loss hours country income"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Table:
    file: str
    metric: str
    data: dict[str, Any]
    test_file: str | None = None
    pandas: dict[str, Any] = field(default_factory=dict)  # what read_csv needs to be told
    sparse: bool = False  # mostly categories with few rows each, where a linear model beats trees

    def prepare(self, folder: Path, scratch: Path, fold: int | None) -> dict[str, Any]:
        """Every fifth row is the test set, where there is no test file. A `fold` is a fifth of the rest instead."""
        lines = [line for line in self.read(folder).splitlines(keepends=True) if line.strip()]
        has_header = "columns" not in self.data and self.file.endswith(".csv")
        header, train = lines[:has_header], lines[has_header:]
        if self.test_file:
            test = [(folder / self.test_file).read_bytes()]
        else:
            train, test = _without_a_fifth(train, 0)
        if fold is not None:
            train, test = _without_a_fifth(train, fold)
        paths = {name: scratch / f"{name}-{self.file}" for name in ("train", "test")}
        for path, rows in zip(paths.values(), (train, test), strict=True):
            path.write_bytes(b"".join(header + rows))
        return {"data": self.data | paths}

    def read(self, folder: Path) -> bytes:
        return (folder / self.file).read_bytes()


class Bundled(Table):
    """One of the small sets that come with scikit-learn."""

    def read(self, folder: Path) -> bytes:
        return getattr(datasets, f"load_{Path(self.file).stem}")(as_frame=True).frame.to_csv(index=False).encode()


def _without_a_fifth(rows: list[bytes], fold: int) -> tuple[list[bytes], list[bytes]]:
    return [row for i, row in enumerate(rows) if i % 5 != fold % 5], rows[fold % 5 :: 5]


@dataclass(frozen=True)
class Images:
    model: str
    metric: str = "accuracy"

    def prepare(self, folder: Path, scratch: Path, fold: int | None) -> dict[str, Any]:
        train, test = _fashion("train"), _fashion("t10k")
        if fold is not None:
            held_out = np.arange(len(train)) % 5 == fold % 5
            train, test = train.filter(~held_out), train.filter(held_out)
        paths = {name: scratch / f"{name}-fashion.parquet" for name in ("train", "test")}
        for path, table in zip(paths.values(), (train, test), strict=True):
            parquet.write_table(table, path)
        features = {"pixels": {"type": "vector", "shape": [28, 28, 1]}}
        return {"data": {"target": "label", "features": features} | paths, "model": {"type": self.model}}


def _fashion(part: str) -> pa.Table:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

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
    "avazu": Table(
        "avazu.csv", "auc", {"target": "click", "ignore": ["id"], "features": {"*": "categorical"}}, sparse=True
    ),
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
        sparse=True,
    ),
    "a9a": Table("a9a", "auc", {"target": "label"}, test_file="a9a.t"),
    "criteo": Table("criteo.csv", "auc", {"target": "_1"}, sparse=True),
    "telco": Table(
        "Telco-Customer-Churn.csv", "auc", {"target": "Churn", "ignore": ["customerID"]}, pandas={"na_values": " "}
    ),
    "bikes": Table(
        "SeoulBikeData.csv",
        "rmse",
        {"target": "Rented Bike Count"},
        pandas={"encoding": "latin-1", "parse_dates": ["Date"], "dayfirst": True},
    ),
    "penguins": Table("penguins.csv", "accuracy", {"target": "species"}),
    "digits": Bundled("digits.csv", "accuracy", {"target": "target"}),
    "tumours": Bundled("breast_cancer.csv", "auc", {"target": "target"}),
    "diabetes": Bundled("diabetes.csv", "rmse", {"target": "target"}),
    "wine": Bundled("wine.csv", "accuracy", {"target": "target"}),
}
DATASETS = TABLES | {"fashion-mlp": Images("mlp"), "fashion-cnn": Images("cnn")}
