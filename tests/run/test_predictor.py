import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import safetensors
from safetensors.numpy import load_file, save_file
from sklearn import metrics

from trainer.errors import InputError
from trainer.run import initial_from, load


def test_each_kind_of_data_gets_its_own_kind_back(saved, frame, tmp_path):
    predictor, frame = load(saved("kind")), frame[::-3]
    expected = predictor.predict(frame)
    assert list(expected) == ["prediction", "probability_a", "probability_b", "probability_c"]
    assert expected.index.equals(frame.index)
    frame.to_parquet(tmp_path / "new.parquet")
    for data, kind in [
        (pl.from_pandas(frame), pl.DataFrame),
        (pa.Table.from_pandas(frame), pa.Table),
        (tmp_path / "new.parquet", pa.Table),
    ]:
        found = predictor.predict(data)
        assert isinstance(found, kind)
        pd.testing.assert_frame_equal(found.to_pandas(), expected.reset_index(drop=True))


def test_rows_as_dicts_agree_with_a_frame_from_several_threads(saved, frame):
    predictor, records = load(saved("sold")), frame[:40].to_dict("records")
    expected = predictor.predict(frame[:40])
    pd.testing.assert_frame_equal(pd.DataFrame(predictor.predict(records)), expected, rtol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        pd.testing.assert_frame_equal(pd.DataFrame(pool.map(predictor.predict, records)), expected, rtol=1e-5)


def test_kept_columns_come_first_even_with_no_rows(saved, frame):
    predictor = load(saved())
    assert predictor.predict(frame, keep=["town"])["town"].tolist() == frame["town"].tolist()
    assert list(predictor.predict(frame[:0], keep=["town"])) == ["town", "prediction"]
    with pytest.raises(InputError, match="an output has that name"):
        predictor.predict(frame.assign(prediction=1), keep=["prediction"])


def test_evaluate_scores_what_predict_says(saved, frame):
    predictor = load(saved("sold"))
    probability = predictor.predict(frame)["probability"]
    found = predictor.evaluate(frame)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(frame["sold"], probability))
    assert found["loss"] == pytest.approx(metrics.log_loss(frame["sold"], probability), rel=1e-5)
    predictor = load(saved("price"))
    expected = metrics.root_mean_squared_error(frame["price"], predictor.predict(frame)["prediction"])
    assert predictor.evaluate(frame)["rmse"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(InputError, match="no row to score"):
        predictor.evaluate(frame[:0])


@pytest.mark.parametrize("name", ["model.safetensors", "graph.safetensors", "encoder.json"])
def test_a_cut_or_missing_file_is_named(saved, name):
    path = saved(type="linear") / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load(path.parent)
    path.unlink()
    with pytest.raises(InputError, match=f"has no {name}"):
        load(path.parent)


def test_a_newer_format_is_refused(saved):
    path = saved(type="linear") / "graph.safetensors"
    with safetensors.safe_open(path, "numpy") as file:
        data = json.loads(file.metadata()["model"])
    save_file(load_file(path), path, {"model": json.dumps(data | {"format": 99})})
    with pytest.raises(InputError, match="newer shardgrad"):
        load(path.parent)


def test_an_earlier_run_gives_first_parameters_only_to_a_model_that_they_fit(saved, tmp_path):
    earlier = shutil.copytree(saved(hidden=[8]), tmp_path / "earlier")
    np.testing.assert_equal(initial_from(earlier, load(earlier).model), list(load(earlier).parameters.values()))
    with pytest.raises(InputError, match=r"init_from.*layers\.0\.bias` is \(8,\) there, and \(9,\)"):
        initial_from(earlier, load(saved(hidden=[9])).model)
