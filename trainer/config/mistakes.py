"""Turns the schema's complaints into sentences that name the key and the way out."""

import difflib
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, get_args

from pydantic import ValidationError

from trainer.config.document import Key
from trainer.config.schema import Config
from trainer.config.section import Section

MOST_SHOWN = 5


def explain(error: ValidationError, place: Callable[[Key], str]) -> str:
    """One line for each wrong key. `place` says where a key was written."""
    problems: dict[Key, list[Any]] = {}
    for problem in error.errors():
        # Pydantic adds the name of a union's member, which always holds a bracket or a hyphen, to the location.
        key = tuple(str(part) for part in problem["loc"])
        if problem["type"] != "extra_forbidden":
            key = tuple(part for part in key if not part.endswith("]") and not part.startswith("constrained-"))
        problems.setdefault(tuple(part for part in key if part != "[split]"), []).append(problem)
    # A misspelt key is also reported as missing, so the misspelling comes first.
    keys = sorted(problems, key=lambda key: problems[key][0]["type"] == "missing")
    return "\n".join(f"{place(key)}{_sentence(key, problems[key])}" for key in keys[:MOST_SHOWN])


def _sentence(key: Key, problems: list[Any]) -> str:
    name, kind, given = ".".join(key), problems[0]["type"], problems[0]["input"]
    if kind == "extra_forbidden":
        return f"unknown key {name}. Did you mean {_nearest(key)}?"
    if kind == "missing":
        return "data.train and data.target are required." if key == ("data",) else f"{name} is required."
    if kind in ("model_type", "dict_type"):
        return f"{name} should hold `key: value` pairs, with a space after each colon, not {reprlib.repr(given)}."
    first, *others = (problem["msg"].removeprefix("Value error, ").removeprefix("Input ") for problem in problems)
    wanted = " or ".join([first.partition(", unable")[0], *(other.removeprefix("should be ") for other in others)])
    found = "" if isinstance(given, dict) else f" (it is {'empty' if given is None else reprlib.repr(given)})"
    return f"{name}{' ' if wanted.startswith('should') else ': '}{wanted}{found}.".removeprefix(": ")


def _nearest(key: Key) -> str:
    def likeness(known: Key) -> float:
        spelling = difflib.SequenceMatcher(None, key[-1].lower().rpartition(".")[2], known[-1]).ratio()
        return spelling + 0.25 * (known[:2][: len(known) - 1] == key[:2][: len(key) - 1])

    nearest = max(_keys(Config, ()), key=likeness)
    return ".".join((*key[:-1], nearest[-1]) if nearest[:2] == key[:2] and len(nearest) > 2 else nearest)


def _keys(annotation: Any, prefix: Key) -> Iterator[Key]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            yield (*prefix, name)
            yield from _keys(field.annotation, (*prefix, name))
    for argument in get_args(annotation):
        yield from _keys(argument, prefix)
