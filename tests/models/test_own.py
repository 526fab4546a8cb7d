import pickle
import textwrap

import pytest

from autodiff import tree
from trainer.errors import InputError

LINE = """\
import numpy as np

def init(rng, schema, slope=2):
    return {"w": slope, "b": np.ones(())}

def predict(params, row):
    return params["w"] * row["x"] + params["b"]
"""


@pytest.fixture
def from_text(build, schema, tmp_path):
    def make(text, task="regression", encoding="utf-8", **keys):
        (tmp_path / "mine.py").write_bytes(textwrap.dedent(text).encode(encoding))
        return build(schema(task), file=tmp_path / "mine.py", **keys)

    return make


def score(model, params, sample):
    return model.score.replay(tree.flatten((params, sample))[0])


def test_options_reach_init_and_the_task_gives_the_loss(from_text, sample):
    model, params = from_text(LINE, options={"slope": 3})
    outputs, loss = score(model, params, row := sample(0))
    assert model.names == ("b", "w")
    assert outputs == pytest.approx([3 * row.numbers[0] + 1])
    assert loss == pytest.approx((outputs[0] - row.target) ** 2)


def test_a_dataclass_and_every_kind_of_column_survive_pickling(from_text, sample):
    text = """
        from __future__ import annotations
        import dataclasses, numpy as np, autodiff as ad

        @dataclasses.dataclass
        class Params:
            tables: list

        def init(rng, schema):
            return Params([rng.normal(size=schema.categories["item"]), rng.normal(size=schema.bags["words"])])

        def predict(p, row):
            return p.tables[0][row["item"]] + ad.nn.embedding_bag(p.tables[1], row["words"]) + row["image"][1, 2]

        def loss(p, row):
            return abs(predict(p, row) - row["y"])
    """
    model, params = pickle.loads(pickle.dumps(from_text(text)))
    row = sample(3)
    indices, weights, start, stop = row.bags[0]
    expected = params[0][row.categories[1]] + params[1][indices[start:stop]] @ weights[start:stop] + row.numbers[7]
    assert model.names == ("tables.0", "tables.1")
    assert score(model, params, row)[1] == pytest.approx(abs(expected - row.target))


def test_functions_may_stand_in_for_the_file(build, schema, sample):
    model, params = build(schema(), init=lambda rng, schema: 2.0, predict=lambda w, row: w * row["x"])
    assert score(model, params, sample(0))[0] == pytest.approx(2 * sample(0).numbers[0])


def test_a_file_saved_on_windows_runs(from_text):
    assert from_text(LINE.replace("\n", "\r\n"), encoding="utf-8-sig")[0].names == ("b", "w")


def test_a_file_may_import_its_neighbour(from_text, tmp_path):
    (tmp_path / "neighbouring_line.py").write_text(LINE)
    assert from_text("from neighbouring_line import init, predict")[0].names == ("b", "w")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('row["x"]', 'row["X1"]', r"mine.py, line 7, in predict: .*no column 'X1'.*'x'"),
        ('row["x"]', 'row["y"]', r"line 7.*cannot read the target"),
        ('row["x"]', '(1 if row["x"] > 0 else 0)', r"line 7.*np.where"),
        ('row["x"]', '(row["user"] == "ann")', r"line 7.*never equals 'ann'"),
        ('row["x"]', 'row["image"] @ np.ones(3)', r"line 7"),
        ('row["x"]', 'row["image"]', r"one number for one row, not an array of shape \(4, 4\)"),
        ('return params["w"]', 'params["w"]', r"not a NoneType"),
        ('params["w"] * row["x"] + params["b"]', 'row["x"]', r"nothing to learn"),
        ("np.ones(())", "np.nan", r"NaN or infinity in `b`"),
        ("np.ones(())", "'one'", r"'one' for `b`"),
        ("import numpy as np", "import numpyy as np", r"line 1.*numpyy"),
        ("slope=2):", "slope=2)", r"line 3"),
        ("def predict", "def forward", r"needs a function `predict\(params, row\)`"),
        ("rng, schema, slope=2", "rng", r"mine.py: TypeError: init\(\) takes 1"),
    ],
)
def test_mistakes_point_at_their_cause(from_text, old, new, message):
    with pytest.raises(InputError, match=message):
        from_text(LINE.replace(old, new))


def test_an_option_that_nothing_takes_is_refused(from_text):
    with pytest.raises(InputError, match="no argument `slop`"):
        from_text(LINE, options={"slop": 1})


def test_a_missing_file_is_named(build, schema):
    with pytest.raises(InputError, match=r"Cannot read model\.file .*absent\.py"):
        build(schema(), file="absent.py")
