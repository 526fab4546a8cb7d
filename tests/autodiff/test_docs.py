"""The examples in the engine's pages run, and its public names are documented."""

import re
from pathlib import Path

import pytest

import autodiff as ad


@pytest.mark.parametrize("page", ["engine.md", "kinks.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text("utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {})


def test_public_names_have_docstrings():
    assert not [name for module in (ad, ad.nn) for name in module.__all__ if not getattr(module, name).__doc__]
