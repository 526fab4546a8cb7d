"""Public data sets, against pandas told exactly how each is written."""

import numpy as np
import pandas as pd
import pytest

ADULT = [f"c{place}" for place in range(14)] + ["income"]
RATINGS = ["user", "movie", "rating", "time"]
NIST = {"skiprows": 60, "sep": r"\s+", "names": ["y", "x"]}
COLONS = {"names": RATINGS, "sep": "::", "engine": "python", "dtype": {"movie": str}}
FILES = {
    "adult.data": ("income", {"columns": ADULT}, {"names": ADULT, "skipinitialspace": True}),
    "adult.test": ("income", {"columns": ADULT}, {"names": ADULT, "skipinitialspace": True, "skiprows": 1}),
    "housing.csv": ("median_house_value", {}, {}),
    "bank-full.csv": ("y", {}, {"sep": ";"}),
    "letter.csv": ("lettr", {}, {}),
    "avazu.csv": ("click", {}, {"dtype": {"id": str}}),
    "criteo.csv": ("_1", {}, {}),
    "ratings.dat": ("rating", {"columns": RATINGS}, COLONS),
    "Telco-Customer-Churn.csv": ("Churn", {}, {"na_values": " "}),
    "AirQualityUCI.csv": ("C6H6(GT)", {}, {"sep": ";", "decimal": ",", "parse_dates": [0], "dayfirst": True}),
    "SeoulBikeData.csv": ("Rented Bike Count", {}, {"encoding": "latin-1", "parse_dates": [0], "dayfirst": True}),
    "penguins.csv": ("species", {}, {"keep_default_na": False, "na_values": dict.fromkeys(range(2, 6), "NA")}),
    "Norris.dat": ("y", {}, NIST),
    "Misra1a.dat": ("y", {}, NIST),
    "Thurber.dat": ("y", {}, NIST),
}


@pytest.mark.parametrize("name", FILES)
def test_read_as_pandas_reads_it(fit, shared_data, name):
    target, settings, options = FILES[name]
    frame = pd.read_csv(shared_data / name, **options).dropna(how="all")
    ours, theirs = fit(shared_data / name, target=target, **settings), fit(frame, target=target)
    assert ours.encoder.schema.categories == theirs.encoder.schema.categories and len(ours.train) == len(frame)
    for field in ("numbers", "categories", "target"):
        np.testing.assert_allclose(getattr(ours.train.open(), field), getattr(theirs.train.open(), field), atol=1e-8)


def test_libsvm_with_no_file_ending(fit, shared_data):
    from sklearn.datasets import load_svmlight_file

    rows = fit(shared_data / "a9a", target="label", test=shared_data / "a9a.t").test.open()
    matrix, labels = load_svmlight_file(shared_data / "a9a.t", zero_based=True)
    np.testing.assert_array_equal(rows.bags["features"].indices, matrix.indices)
    np.testing.assert_array_equal(rows.target, labels > 0)
