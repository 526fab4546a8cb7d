import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from trainer.errors import InputError


@pytest.fixture
def labels(save):
    return lambda values: save("x;y\n" + "".join(f"{row % 7};{value}\n" for row, value in enumerate(values)))


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        ([7, 1, 2, 10], "multiclass", ["1", "2", "7", "10"]),
        (["+1", "-1", "1", "1.0"], "binary", ["-1", "+1"]),
        ([True, False, "TRUE"], "binary", ["False", "True"]),
        (["Yes", "No", "NA", "?", ""], "binary", ["No", "Yes"]),
        (["US", "NA", "DE"], "multiclass", ["DE", "NA", "US"]),
        (["None", "Mild", "Severe"], "multiclass", ["Mild", "None", "Severe"]),
        (["0", "1", "None"], "binary", ["0", "1"]),
        (["007", "7", "8"], "multiclass", ["007", "7", "8"]),
        (range(20), "multiclass", list(map(str, range(20)))),
        (range(21), "regression", []),
        (["1,5", "2", "3", "NA"], "regression", []),
    ],
)
def test_task_and_classes(fit, labels, values, task, classes):
    dataset = fit(labels(values))
    assert (dataset.encoder.schema.task, dataset.encoder.classes) == (task, classes)
    assert task in dataset.notes[0]


@pytest.mark.parametrize("values", [[1, 2, 7], ["b", "a", "=c"], [True, False], ["-1", "+1"]])
def test_labels_come_back_as_written(fit, values):
    dataset = fit(pd.DataFrame({"x": np.arange(len(values)), "y": values}))
    target = dataset.train.open().target
    raw = np.eye(3)[target] if len(values) == 3 else target[:, None] * 2 - 1
    predictions = dataset.encoder.outputs(raw)["prediction"].to_pylist()
    assert [(value, type(value)) for value in predictions] == [(value, type(value)) for value in values]
    assert dataset.encoder.output_records(raw) == dataset.encoder.outputs(raw).to_pylist()


def test_probabilities(fit, labels):
    raw = np.array([[1e4, -1e4, 0], [0.1, 0.2, -3]])
    table = fit(labels("abc")).encoder.outputs(raw).to_pandas()
    np.testing.assert_allclose(table[["probability_a", "probability_b", "probability_c"]], softmax(raw, axis=1))
    table = fit(labels("ab"), positive="a").encoder.outputs(raw.reshape(-1, 1)).to_pandas()
    np.testing.assert_allclose(table.probability, expit(raw.ravel()))
    assert "".join(table.prediction) == "abbaab"


def test_rows_without_a_target_are_counted_and_left_out(fit, labels):
    dataset = fit(labels([1.5, "", 2.5, "NA", 4]), numeric="raw")
    assert dataset.train.open().target.tolist() == [1.5, 2.5, 4]
    assert "left out 2 rows" in dataset.notes[-1]


def test_test_labels_that_training_never_saw(fit, labels):
    train, test = labels([">50K", "<=50K"]), labels([">50K.", "<=50K"])
    with pytest.raises(InputError, match=r"line 2.*data\.labels: \{'>50K\.': '>50K'\}"):
        fit(train, test=test)
    assert fit(train, test=test, labels={">50K.": ">50K"}).test.open().target.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["a", "a"], {}, "only one value"),
        ("abc", {"task": "binary"}, "has 3 values"),
        ("ab", {"positive": "c"}, r"data\.positive"),
        (["yes", "no", "Yes"], {}, r"data\.labels"),
        ([*range(50), "oops"], {}, "line 52.*not a number"),
        ([0, 1] * 20 + ["oops"], {}, "line 42.*not a number"),
        ("ab", {"task": "regression"}, "line 2.*not a number"),
        ([f"c{row}" for row in range(10_001)], {}, "limit of 10,000 classes"),
    ],
)
def test_mistakes_in_the_target(fit, labels, values, settings, message):
    with pytest.raises(InputError, match=message):
        fit(labels(values), **settings)


def test_weights(fit, save):
    dataset = fit(save("x,w,y\n1,2,0\n2,0.5,1\n"), weight="w")
    assert (dataset.encoder.inputs, dataset.train.open().weight.tolist()) == (["x"], [2, 0.5])
    for weight in ("-1", ""):
        with pytest.raises(InputError, match=r"line 3.*data\.weight"):
            fit(save(f"x,w,y\n1,2,0\n2,{weight},1\n"), weight="w")
    with pytest.raises(InputError, match="weight 0"):
        fit(save("x,w,y\n1,0,0\n2,0,1\n"), weight="w")
