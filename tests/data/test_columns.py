"""Types are inferred from all the data, and encoded as documented."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.utils import murmurhash3_32

from trainer.errors import InputError


@pytest.fixture
def column(fit, save):
    """Fits a CSV file whose column `x` holds the values."""

    def column(values, name="x", **settings):
        frame = pd.DataFrame({name: values, "other": np.arange(len(values)) % 3, "y": np.arange(len(values)) // 3 % 2})
        return fit(save(frame.to_csv(index=False)), **settings)

    return column


def test_standard_is_scikit_learns_on_the_training_rows(fit, small_chunks):
    values = np.random.default_rng(0).normal([1e9, -3], [1, 50], (500, 2))
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(y=values[:, 1] * 2)
    dataset = fit(frame, numeric="standard", validation={"last": 0.2})
    scaler = StandardScaler().fit(values[:400])
    np.testing.assert_allclose(dataset.train.open().numbers, scaler.transform(values[:400]), atol=1e-6)
    held_out, encoder = dataset.validation.open(), dataset.encoder
    np.testing.assert_allclose(held_out.numbers, scaler.transform(values[400:]), atol=1e-6)
    np.testing.assert_allclose(held_out.target * encoder.target_scale + encoder.target_shift, frame.y[400:])


def test_auto_tames_an_outlier_without_squashing_the_rest(column):
    values = np.append(np.random.default_rng(0).normal(size=999), 1e12)
    dataset = column(values)
    encoded, quantiles = dataset.train.open().numbers[:, 0], dataset.encoder.schema.quantiles["x"]
    assert 0.9 < encoded[:-1].std() < 1.1 and encoded[-1] < 40
    assert (np.argsort(encoded) == np.argsort(values)).all()
    np.testing.assert_allclose(
        np.searchsorted(np.sort(encoded), quantiles), np.linspace(0, 999, len(quantiles)), atol=2
    )


def test_quantiles_are_not_spent_on_a_spike(column):
    assert len(column([0] * 3000 + list(range(300))).encoder.schema.quantiles["x"]) > 100


@pytest.mark.parametrize("numeric", ["auto", "standard"])
def test_a_missing_number_is_marked(column, numeric):
    dataset = column(["1", "NA", "3", " ", "-200", "2"], numeric=numeric, missing=[-200])
    numbers, spans = dataset.train.open().numbers, dataset.encoder.schema.numbers
    assert numbers[:, spans["x (missing)"].start].tolist() == [0, 1, 0, 1, 1, 0]
    np.testing.assert_allclose(numbers[:, 0], np.array([-1, 0, 1, 0, 0, 0]) * 1.5**0.5)


def test_a_first_decimal_at_row_500_000(fit, save):
    rows = fit(save("x,y\n" + "1,0\n2,1\n" * 250_000 + "2.5,1\n"), numeric="raw").train.open()
    assert (len(rows), rows.numbers[-1, 0]) == (500_001, 2.5)


@pytest.mark.parametrize(
    "values",
    [
        ["007", "7"],
        ["9223372036854775806", "9223372036854775807", "18446744073709551617"],
        ["NA", "US", ""],
        ["0", "1", "2", "3+"],
        ["1.1", "1.10", "beta"],
    ],
)
def test_values_that_stay_distinct_text(column, values):
    assert sorted(column(values * 10).encoder.columns[0].values) == sorted(values)


def test_a_late_leading_zero_makes_the_whole_column_categories(column, small_chunks):
    assert len(column([*map(str, range(1500))] * 2 + ["007"] * 2).encoder.columns[0].values) == 1501


def test_a_column_that_starts_empty(column, small_chunks):
    dataset = column([""] * 300 + ["a", "b"] * 5)
    assert dataset.encoder.columns[0].values == ["", "a", "b"]


def test_a_placeholder_word_among_measurements_is_not_a_category(column):
    values = [*np.linspace(0, 1, 60), *["unknown"] * 40]
    with pytest.raises(InputError, match=r"line 62.*'unknown'.*data\.missing"):
        column(values)
    assert column(values, missing="unknown").columns[0].missing == pytest.approx(0.4)


@pytest.mark.parametrize("kind", ["categorical", "hashed"])
def test_one_category_in_every_format(fit, encode, save, kind):
    dataset = fit(save("x,y\n3,0\n4,1\n,1\n"), features={"x": kind})
    for source in (
        save("x\n3.0\n 4\n\n5"),
        save(pd.DataFrame({"x": [3.0, 4.0, np.nan]}).to_parquet()),
        pa.table({"x": pa.array([3, 4, None], pa.uint8())}),
    ):
        np.testing.assert_array_equal(encode(dataset, source).categories[:3], dataset.train.open().categories)


def test_rare_and_unseen_categories_share_index_0(column, encode):
    dataset = column(["b"] * 60 + ["a"] * 50 + ["rare"])
    frame = pd.DataFrame({"extra": 0, "other": 1, "x": ["a", "b", "rare", "new"]})
    assert encode(dataset, frame).categories.ravel().tolist() == [2, 1, 0, 0]


def test_the_hash_is_murmur3(column):
    values = ["hello", "", "Köln", "12"]
    found = column(values, features={"x": {"type": "hashed", "buckets": 1_000_003}}).train.open().categories.ravel()
    assert found.tolist() == [murmurhash3_32(value, positive=True) % 1_000_003 for value in values]
    assert found[0] == 613153351 % 1_000_003


def test_too_many_values_are_hashed(column, monkeypatch):
    monkeypatch.setattr("trainer.data.fit.profiles.MAX_VOCABULARY", 2000)
    assert column([f"u{row % 2500}" for row in range(5000)]).encoder.columns[0].type == "hashed"


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x", [5] * 50, "constant"),
        ("x", ["a"] * 50, "constant"),
        ("x", [""] * 50, "empty"),
        ("x", range(1, 51), "numbers the rows"),
        ("x", [f"K-{row}" for row in range(50)], "like ids"),
        ("CustomerId", np.arange(50) * 7919 % 1000, "like ids"),
    ],
)
def test_useless_columns_are_left_out(column, name, values, reason):
    dataset = column(values, name)
    assert dataset.encoder.inputs == ["other"]
    assert reason in dataset.columns[0].left_out and any(reason in note for note in dataset.notes)


def test_a_declared_or_only_column_is_kept(column, fit):
    assert column(range(50), features={"x": "numeric"}).encoder.inputs == ["x", "other"]
    assert fit(pd.DataFrame({"x": range(50), "y": np.arange(50) * 0.3})).encoder.inputs == ["x"]


def test_patterns_and_ignoring(fit, shop):
    dataset = fit(shop, ignore=["a*", "day"], features={"*i*": "hashed", "zip": "numeric"})
    types = {column.name: column.type for column in dataset.encoder.columns}
    assert types == {"visits": "hashed", "rate": "numeric", "city": "hashed", "member": "categorical", "zip": "numeric"}


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M", "%B %d, %Y %H:%M"]
)
def test_calendar_parts_agree_with_pandas(column, form):
    moments = pd.Timestamp("1999-11-05") + pd.to_timedelta(np.random.default_rng(0).integers(0, 10**6, 200), "min")
    dataset = column(moments.strftime(form), numeric="standard")
    rows, encoding = dataset.train.open(), dataset.encoder.columns[0]
    assert list(encoding.parts) == ["month", "day", "weekday", "hour"]
    for place, (part, seen) in enumerate(encoding.parts.items()):
        np.testing.assert_array_equal(
            np.array(seen)[rows.categories[:, place] - 1], getattr(moments, part.replace("weekday", "day_of_week"))
        )
    seconds = rows.numbers[:, 0] * encoding.trend.scale + encoding.trend.shift
    np.testing.assert_allclose(seconds, moments.as_unit("s").astype(np.int64), atol=0.01, rtol=0)


def test_dates_that_could_be_read_two_ways(column, small_chunks):
    dates = ["01/02/2024", "03/02/2024"] * 100
    with pytest.raises(InputError, match=r"line 2.*day first"):
        column(dates)
    assert column([*dates, "03/13/2024"]).encoder.columns[0].parts["month"] == [1, 3]
    declared = column(dates, features={"x": {"type": "datetime", "format": "day first"}})
    assert declared.encoder.columns[0].parts["day"] == [1, 3]
    with pytest.raises(InputError, match=r"line 203.*'30/02/2024' is not a date"):
        column([*dates, "13/02/2024", "30/02/2024"])


@pytest.mark.parametrize(("form", "values"), [("%y%m%d%H", [14102100, 14102105]), ("unix", [1413849600, 1413867600])])
def test_times_written_as_numbers(column, form, values):
    assert column(values * 3, features={"x": {"type": "datetime", "format": form}}).encoder.columns[0].parts == {
        "hour": [0, 5]
    }


def test_text_is_hashed_words(column, encode):
    dataset = column([f"Order {row} was very late" for row in range(30)])
    bags = encode(dataset, pd.DataFrame({"x": ["Très BON, très bon!", None], "other": 0})).bags["x"]
    buckets = dataset.encoder.schema.bags["x"]
    assert bags.indices.tolist() == [murmurhash3_32(word, positive=True) % buckets for word in ["très", "bon"] * 2]
    assert (bags.offsets.tolist(), bags.values.tolist()) == ([0, 4, 4], [0.5] * 4)


def test_lists_in_every_format(fit, save, encode):
    frame = pd.DataFrame({"x": [["a", "b c"], [], None, ["a"]], "y": [0, 1, 0, 1]})
    dataset = fit(frame)
    expected = dataset.train.open().bags["x"]
    assert (expected.offsets.tolist(), expected.values.tolist()) == ([0, 2, 2, 2, 3], [0.5, 0.5, 1])
    assert fit(save(frame.to_csv(index=False))).fingerprint == dataset.fingerprint
    assert encode(dataset, save("x\na|b c\n")).bags["x"].indices.tolist() == expected.indices[:2].tolist()
    assert fit(frame.assign(x=[[1, 2], [3], [], [1]])).encoder.columns[0].type == "list"


def test_vectors_in_every_format(fit, save):
    values = np.random.default_rng(0).normal(size=(20, 6)).round(4)
    frame = pd.DataFrame({"x": values.tolist(), "y": np.arange(20) % 2})
    dataset = fit(frame, numeric="standard")
    np.testing.assert_allclose(dataset.train.open().numbers, StandardScaler().fit_transform(values), atol=1e-8)
    for source in (
        save(frame.to_csv(index=False)),
        save(frame.assign(x=list(values)).to_csv(index=False)),
        save(frame.to_json(orient="records", lines=True)),
        pa.table({"x": pa.FixedSizeListArray.from_arrays(values.ravel(), 6), "y": frame.y}),
    ):
        assert fit(source, numeric="standard").fingerprint == dataset.fingerprint
    with pytest.raises(InputError, match=r"row 1.*6 numbers where 4"):
        fit(frame, features={"x": {"type": "vector", "shape": [2, 2]}})


def test_an_image_keeps_its_shape_and_is_scaled_as_a_whole(fit):
    images = np.random.default_rng(0).integers(0, 256, (10, 4, 3))
    dataset = fit(pa.table({"x": [*images.tolist(), None], "y": np.arange(11) % 2}))
    assert dataset.encoder.schema.numbers == {"x (missing)": (0, ()), "x": (1, (4, 3))}
    numbers = dataset.train.open().numbers
    np.testing.assert_allclose(numbers[:10, 1:], (images.reshape(10, 12) - images.mean()) / images.std())
    assert numbers[10].tolist() == [1] + [0] * 12


def test_a_number_that_float32_cannot_hold(column):
    with pytest.raises(InputError, match=r"line 3.*too large for float32"):
        column([1, 1e50, 2, 3], numeric="raw", precision="float32")


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_columns_that_give_the_target_away(fit, task):
    rng = np.random.default_rng(0)
    signal = np.sort(rng.normal(size=2000))
    target = signal if task == "regression" else signal > 0
    frame = pd.DataFrame(
        {
            "copy": np.exp(signal),
            "code": [f"c{value}" for value in np.round(target * 40)],
            "useful": signal + rng.normal(size=2000) / 3,
            "noise": rng.choice(list("abc"), 2000),
            "y": target,
        }
    )
    assert [column.name for column in fit(frame).columns if column.gives_target_away] == ["copy", "code"]


@pytest.mark.parametrize(("least", "noted"), [(-200, True), (-3, False)])
def test_a_number_that_may_stand_for_missing(column, least, noted):
    notes = column([least] * 6 + [value / 2 for value in range(40)]).notes
    assert any("data.missing" in note for note in notes) == noted


@pytest.mark.parametrize(("task", "kept"), [("binary", ["a", "b"]), ("regression", ["a", "b", "once"])])
def test_a_category_seen_once_is_kept_for_regression(column, task, kept):
    assert column(["a", "b"] * 60 + ["once"], task=task).encoder.columns[0].values == kept
