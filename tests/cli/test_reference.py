import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from trainer.cli import app, reference
from trainer.config import dump, load

ROOT = Path(__file__).parents[2]
VALIDATOR = jsonschema.Draft202012Validator(reference.json_schema())
LEAST = {"data": {"train": "rows.csv", "target": "y"}}


@pytest.mark.parametrize(("name", "content"), reference.generated().items(), ids=reference.generated())
def test_the_generated_pages_are_current(name, content):
    assert (ROOT / "docs" / name).read_text() == content, "run: python -m trainer.cli.reference docs"


def test_every_command_is_documented():
    documented = set(re.findall(r"^\| `(\w+)", (ROOT / "docs" / "cli.md").read_text(), re.MULTILINE))
    assert {name for name in app.app if not name.startswith("-")} <= documented


@pytest.mark.parametrize(
    "settings",
    [
        LEAST,
        yaml.safe_load(dump(load(LEAST))),
        {"data": {"train": ["a", "b"], "target": 7, "ignore": "id", "validation": {"last": 0.1}}, "model": None},
        {"data": LEAST["data"] | {"features": {"zip": "categorical", "c*": {"type": "hashed", "buckets": 9}}}},
        LEAST | {"model": {"hidden": 8}, "cluster": {"workers": "auto"}},
    ],
)
def test_the_json_schema_admits_what_loading_admits(settings):
    load(settings)
    VALIDATOR.validate(settings)


@pytest.mark.parametrize(
    "mistake", [{"data": {}}, {"modle": {}}, {"model": {"type": "tree"}}, {"training": {"epochs": 0}}]
)
def test_the_json_schema_finds_mistakes(mistake):
    assert not VALIDATOR.is_valid(LEAST | mistake)
