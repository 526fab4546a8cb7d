import dataclasses

import pytest

from trainer import config, defaults
from trainer.errors import InputError

DATA = {"train": "unused.csv", "target": "y"}


@pytest.mark.parametrize("optimizer", defaults.OPTIMIZERS)
@pytest.mark.parametrize("rows", [1, 300, 50_000, 10**9])
def test_a_settled_config_is_complete_and_stays_as_it_is(schema, tmp_path, optimizer, rows):
    columns = dataclasses.replace(schema(), rows=rows)
    settled = defaults.settle(config.load({"data": DATA, "optimizer": {"type": optimizer}}), columns)
    assert min(settled.training.epochs, settled.training.batch_size, settled.optimizer.lr) > 0
    assert (settled.optimizer.weight_decay > 0) == (optimizer == "adamw")
    (tmp_path / "config.yaml").write_text(config.dump(settled))
    assert config.dump(defaults.settle(config.load(tmp_path / "config.yaml"), schema())) == config.dump(settled)


def test_what_the_user_set_is_kept(schema):
    keys = {
        "model": {"hidden": [], "dropout": 0, "wide": False},
        "optimizer": {"lr": 0.5, "weight_decay": 0, "eps": 1e-6, "schedule": "step"},
        "training": {"max_steps": 7, "batch_size": 3, "early_stopping": 0},
    }
    settled = defaults.settle(config.load({"data": DATA} | keys), schema())
    assert {name: getattr(settled, name).model_dump(include=set(keys[name])) for name in keys} == keys
    assert settled.training.epochs is None
    assert settled.model.embedding_noise == 0


def test_standard_numbers_give_a_plain_network(schema):
    model = defaults.settle(config.load({"data": DATA | {"numeric": "standard"}}), schema()).model
    assert not model.wide and not model.embedding_noise


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"type": "python"}, "needs `file`"),
        ({"type": "mlp", "file": "mine.py"}, "for `type: python`"),
        ({"file": "mine.py", "dropout": 0.5}, "`dropout` reaches"),
        ({"hidden": [10**9]}, "model.hidden"),
    ],
)
def test_a_key_that_would_be_lost_or_absurd_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        config.load({"data": DATA, "model": model})


def test_training_on_from_a_run_keeps_its_shapes_and_suits_the_new_rows(schema):
    first = defaults.settle(config.load({"data": DATA}), schema())
    later = defaults.settle(config.load({"data": DATA, "model": {"init_from": "earlier"}}), schema(), rows=10**7)
    assert later.model.hidden == first.model.hidden
    assert later.training.batch_size > first.training.batch_size and later.training.epochs < first.training.epochs
    assert later.optimizer.lr < first.optimizer.lr
