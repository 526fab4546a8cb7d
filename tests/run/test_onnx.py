import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from trainer.errors import InputError
from trainer.export import export
from trainer.run import load


def inputs(frame):
    longest = max(map(len, frame["tags"]))
    return {name: frame[name].to_numpy(object) for name in ("town", "code", "site", "note")} | {
        "size": frame["size"].to_numpy(),
        "when": (frame["when"] - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "tags": np.array([tags + [""] * (longest - len(tags)) for tags in frame["tags"]], object),
        "image": np.stack(frame["image"]),
    }


def session_of(folder):
    export(folder, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx")


def assert_agrees(session, feed, expected):
    assert [output.name for output in session.get_outputs()] == list(expected)
    for name, found in zip(expected, session.run(None, feed), strict=True):
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected[name], rtol=1e-5)
        else:
            assert found.tolist() == expected[name].tolist()


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("linear", "sold"),
        ("mlp", "price"),
        ("mlp", "kind"),
        ("fm", "kind"),
        ("deepfm", "sold"),
        ("dcn", "price"),
        ("cnn", "kind"),
    ],
)
def test_raw_columns_give_what_predict_gives(saved, frame, kind, target):
    folder = saved(target, type=kind)
    frame.loc[0, ["town", "size"]] = "Atlantis", -1e9
    assert_agrees(session_of(folder), inputs(frame), load(folder).predict(frame))


def test_a_row_with_nothing_in_it(saved, frame):
    folder = saved()
    empty = {"size": np.nan, "when": pd.NaT, "tags": [[]], "image": [np.full(16, np.nan)]}
    row = frame[:1].assign(town="", code="", site="", note="", **empty)
    assert_agrees(session_of(folder), inputs(row), load(folder).predict(row))


def test_words_for_missing_and_a_column_named_like_an_output(saved):
    frame = pd.DataFrame({"prediction": [1.5, -200, 3, 9], "v0": ["a", "-200", "", "b"], "y": [1, 2, 7, 7]})
    folder = saved("y", {"train": frame, "missing": ["-200"]})
    feed = {"input_prediction": frame["prediction"].to_numpy(), "v0": frame["v0"].to_numpy(object)}
    assert_agrees(session_of(folder), feed, load(folder).predict(frame))


def test_sparse_features(saved, tmp_path):
    (tmp_path / "train.svm").write_text("+1 1:0.5 3:40\n-1 2:1\n+1 1:1 2:1\n")
    (tmp_path / "new.svm").write_text("+1 1:2 3:8\n-1 99:1\n")
    folder = saved("label", {"train": tmp_path / "train.svm"}, type="fm")
    predictor = load(folder)
    (name,) = predictor.encoder.inputs
    feed = {f"{name}_indices": np.array([[1, 3], [99, -1]]), name: np.array([[2.0, 8], [1, 0]])}
    assert_agrees(session_of(folder), feed, predictor.predict(tmp_path / "new.svm").to_pandas())


def test_export_cannot_overwrite_the_run(saved):
    folder = saved()
    with pytest.raises(InputError, match=r"\.onnx"):
        export(folder, folder / "model.safetensors")
