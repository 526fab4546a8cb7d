import dataclasses
import itertools
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autodiff as ad
from autodiff import tree
from trainer.errors import InputError
from trainer.evaluation import Scorer, metrics
from trainer.models import builtin

SMALL = {"hidden": [6, 5], "embedding_dim": 3}
TYPES = ["linear", "mlp", "fm", "deepfm", "dcn", "cnn"]


def shaken(params):
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.3, param.shape) for param in params]


def score(model, params, sample):
    return model.score.replay(tree.flatten((params, sample))[0])


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("kind", TYPES)
def test_every_parameter_has_the_gradient_of_finite_differences(build, schema, sample, kind, task):
    model, params = build(schema(task), type=kind, channels=[2, 3], **SMALL)
    params, rest = shaken(params), [*tree.flatten(sample(1, task))[0], np.uint32(7)]

    def loss(params):
        return model.train_loss.replay([*params, *rest])[0]

    for i, gradient in enumerate(ad.grad(loss)(params)):
        step = np.random.default_rng(i).normal(0, 1e-6, gradient.shape)
        above, below = (loss([*params[:i], params[i] + sign * step, *params[i + 1 :]]) for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4, abs=1e-12), model.names[i]


@pytest.mark.parametrize("kind", TYPES)
def test_tables_are_read_by_row_alone_so_that_updates_are_sparse(build, schema, kind):
    model, _ = build(schema(), type=kind)
    graph = model.train_loss
    tables = {
        x
        for name, x in zip(model.names, graph.inputs, strict=False)
        if re.search("(embeddings|effects)($|.cat|.bags)", name)
    }
    assert {node.op.name for node in graph.nodes if not tables.isdisjoint(node.operands)} == {"take", "pool"}


@pytest.mark.parametrize("kind", TYPES)
def test_a_copy_of_a_built_in_file_is_the_same_model(build, schema, sample, tmp_path, kind):
    copy = shutil.copy(Path(builtin.__file__).with_name(f"{kind}.py"), tmp_path / "mine.py")
    options = {key: value for key, value in SMALL.items() if f"{key}:" in copy.read_text()}
    ours, params = build(schema(quantiles={}), type=kind, wide=False, **SMALL)
    theirs, same = build(schema(quantiles={}), file=copy, options=options)
    np.testing.assert_equal(params, same)
    np.testing.assert_equal(score(ours, shaken(params), sample(0)), score(theirs, shaken(params), sample(0)))


@pytest.mark.parametrize("only", ["numbers", "categories", "bags"])
@pytest.mark.parametrize("kind", TYPES[:-1])
def test_one_kind_of_column_is_enough(build, schema, rows, kind, only):
    others = {"numbers", "categories", "bags"} - {only}
    model, params = build(schema(quantiles={}, **{name: {} for name in others}), type=kind, **SMALL)
    empty = {"numbers": rows.numbers[:, :0], "categories": rows.categories[:, :0], "bags": {}}
    rows = dataclasses.replace(rows, **{name: empty[name] for name in others})
    assert Scorer(model).outputs(shaken(params), rows).std() > 0


def test_fm_is_biases_plus_the_dot_product_of_every_pair(build, schema, sample):
    model, params = build(schema(bags={}, quantiles={}), type="fm")
    params, row = shaken(params), sample(0)._replace(bags=())
    named, indices = dict(zip(model.names, params, strict=True)), row.categories + np.array([0, 5])
    vectors = [*named["embeddings.categories"][indices], *(named["factors"] * row.numbers[:, None])]
    expected = named["linear.bias"] + row.numbers @ named["linear.weight"]
    expected += named["linear.effects.categories"][indices].sum()
    expected += sum(a @ b for a, b in itertools.combinations(vectors, 2))
    np.testing.assert_allclose(score(model, params, row)[0], expected)


def test_dropout_follows_the_key_and_is_off_in_scoring(build, schema, sample):
    model, params = build(schema(), type="mlp", dropout=0.5)
    leaves = tree.flatten((params, sample(0)))[0]
    first, again, other = (model.train_loss.replay([*leaves, np.uint32(key)])[0] for key in (1, 1, 2))
    assert first == again != other
    assert model.score.replay(leaves)[1] == build(schema(), type="mlp", dropout=0)[0].score.replay(leaves)[1]


def test_compiled_scoring_equals_the_graph_row_by_row(build, schema, rows, sample):
    model, params = build(schema(), type="deepfm", **SMALL)
    params, scorer = shaken(params), pickle.loads(pickle.dumps(Scorer(model)))
    outputs, losses = zip(*(score(model, params, sample(i)) for i in range(len(rows))), strict=True)
    np.testing.assert_allclose(scorer.outputs(params, rows), outputs)
    tallies = [scorer.tally(params, rows, range(*ends)) for ends in itertools.pairwise([0, 0, 1, 300, 600])]
    assert metrics(tallies, "regression")["loss"] == pytest.approx(np.average(losses, weights=rows.weight))


def test_cnn_says_how_to_give_it_an_image(build, schema):
    with pytest.raises(InputError, match="shape: "):
        build(schema(numbers={}, quantiles={}), type="cnn")


def test_what_workers_import_stays_light():
    code = "import sys, trainer.evaluation, trainer.optim, trainer.run; assert not {'pyarrow', 'ray'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
