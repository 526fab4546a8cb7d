"""Writes the data of the example configs into data/ beside this file. Needs scikit-learn; downloads nothing.

The digits (E. Alpaydin and C. Kaynak, UCI) and the tumours (W. Wolberg, N. Street and O. Mangasarian, UCI) are real
and come with scikit-learn. The ratings, the clicks and the line are made up.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from sklearn import datasets

FOLDER = Path(__file__).parent / "data"


def digits() -> dict:
    found = datasets.load_digits()
    return {"pixels": found.data.tolist(), "digit": found.target}


def tumours() -> dict:
    found = datasets.load_breast_cancer()
    columns = dict(zip(found.feature_names.tolist(), found.data.T, strict=True))
    return columns | {"diagnosis": found.target_names[found.target]}


def ratings(rng: np.random.Generator, rows: int = 50_000) -> dict:
    user, film = rng.integers(500, size=rows), rng.integers(300, size=rows)
    taste, style = rng.normal(size=(500, 4)), rng.normal(size=(300, 4))
    stars = 3 + (taste[user] * style[film]).sum(1) / 2 + rng.normal(0, 0.3, rows)
    return {"user": user, "film": film, "stars": stars.clip(1, 5).round(1)}


def clicks(rng: np.random.Generator, rows: int = 50_000) -> dict:
    site, ad, device = rng.zipf(1.3, rows) % 1000, rng.zipf(1.3, rows) % 500, rng.integers(3, size=rows)
    price = rng.lognormal(size=rows).round(2)
    logit = 2 * np.sin(site) * np.cos(ad) + device / 2 - np.log1p(price) - 1
    return {
        "site": np.char.add("site", site.astype(str)),
        "ad": np.char.add("ad", ad.astype(str)),
        "device": np.array(["phone", "tablet", "desktop"])[device],
        "price": price,
        "click": (rng.logistic(size=rows) < logit).astype(int),
    }


def line(rng: np.random.Generator, rows: int = 200) -> dict:
    x = rng.uniform(-1, 1, rows)
    return {"x": x, "y": 3 * x + 2 + rng.normal(0, 0.1, rows)}


def save(name: str, columns: dict) -> None:
    """Every fifth row goes to a test file."""
    table, path = pa.table(columns), FOLDER / name
    write = parquet.write_table if path.suffix == ".parquet" else csv.write_csv
    held_out = np.arange(len(table)) % 5 == 0
    write(table.filter(~held_out), path)
    write(table.filter(held_out), path.with_stem(f"{path.stem}-test"))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    save("digits.parquet", digits())
    save("tumours.csv", tumours())
    for make in (ratings, clicks, line):
        save(f"{make.__name__}.csv", make(np.random.default_rng(0)))
    print(f"Wrote the examples' data to {FOLDER}")
