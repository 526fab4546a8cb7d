import numpy as np
import pandas as pd
import pytest

from trainer.errors import InputError

ROWS = 1000


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 200, ROWS), "D")
    return pd.DataFrame(
        {"x": np.arange(ROWS), "user": rng.integers(0, 100, ROWS), "day": days, "y": np.arange(ROWS) // 100}
    )


@pytest.fixture
def held_out(fit):
    def held_out(source, validation, seed=0):
        dataset = fit(source, seed, validation=validation, numeric="raw")
        train, held = (rows.open().numbers[:, 0].astype(int) for rows in (dataset.train, dataset.validation))
        assert sorted([*train, *held]) == list(range(ROWS)) and dataset.encoder.schema.rows == len(train)
        return np.isin(np.arange(ROWS), held)

    return held_out


@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.3, 0.8])
def test_a_fraction_takes_its_share_of_each_class_of_a_sorted_file(held_out, log, fraction):
    held = held_out(log, fraction)
    np.testing.assert_allclose(np.bincount(log.y[held]), 100 * fraction, atol=1)
    assert (held != held_out(log, fraction, seed=1)).any()


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
def test_by_time(held_out, log, save, small_chunks, form):
    held = held_out(save(log.to_csv(index=False, date_format=form)), {"last": 0.2, "by": "day"})
    assert log.day[held].min() > log.day[~held].max()
    assert held.mean() == pytest.approx(0.2, abs=0.01)


def test_by_group(held_out, log, save):
    split = {"fraction": 0.2, "group": "user"}
    held = held_out(log, split)
    assert not set(log.user[held]) & set(log.user[~held]) and log.user[held].nunique() == 20
    assert (held == held_out(save(log.astype({"user": float}).to_csv(index=False)), split)).all()


def test_more_times_than_are_kept(held_out, log, monkeypatch):
    monkeypatch.setattr("trainer.data.split.MOST_KEYS", 300)
    held = held_out(log, {"last": 0.3, "by": "x"})
    assert (np.diff(held.astype(int)) >= 0).all() and held.mean() == pytest.approx(0.3, abs=0.08)


def test_held_out_rows_shape_no_statistics(fit):
    frame = pd.DataFrame({"x": [1, 3, 1e6, 1e6], "c": ["a", "b", "new", "new"], "y": [1.0, 3.0, 9.5, 9.5]})
    encoder = fit(frame, validation={"last": 0.5}).encoder
    assert (encoder.columns[0].shift, encoder.columns[1].values, encoder.target_shift) == (2, ["a", "b"], 2)


def test_what_cannot_be_split(fit, log):
    with pytest.raises(InputError, match="only one value"):
        fit(log.assign(user=1), validation={"fraction": 0.2, "group": "user"})
    with pytest.raises(InputError, match=r"row 1.*has no time"):
        fit(log.assign(day=log.day.shift()), validation={"last": 0.2, "by": "day"})
