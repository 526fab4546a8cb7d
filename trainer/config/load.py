"""From a file or a dict, with overrides, to a checked Config, and back to YAML."""

import glob
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from trainer.config.data import IN_MEMORY, is_frame
from trainer.config.document import Document, Dumper, Key
from trainer.config.mistakes import explain
from trainer.config.schema import Config
from trainer.config.section import Section
from trainer.config.text import encoding_of
from trainer.errors import InputError

MAX_BYTES = 1 << 20
MOST_ITEMS = 1000  # of an array in `model.options`, for it to be saved
PATH_KEYS = [
    ("output",),
    ("data", "train"),
    ("data", "validation"),
    ("data", "test"),
    ("model", "file"),
    ("model", "init_from"),
]


def load(source: str | os.PathLike[str] | Mapping[str, Any] | Config, overrides: Sequence[str] = ()) -> Config:
    """Reads a config. Paths in a file are relative to it; those in a dict or an override, to the working directory."""
    places: dict[Key, str] = {}
    if isinstance(overrides, str | Mapping):
        raise InputError('Overrides are a list of texts, such as ["training.epochs=3"].')
    if isinstance(source, Mapping | Config):
        settings, folder = _given(source) if isinstance(source, Config) else dict(source), Path.cwd()
    elif not isinstance(source, str | os.PathLike):
        example = '{"data": {"train": rows, "target": "COLUMN"}}'
        raise InputError(f"A config is a path or a dict, such as {example}, not a {type(source).__name__}.")
    else:
        document = _read(Path(source))
        settings, folder = {"name": Path(source).stem, **document.value}, Path(source).absolute().parent
        places = {(): f"{source}: "} | {key: f"{source}, line {line}: " for key, line in document.lines.items()}

    overridden: list[Key] = []
    for override in overrides:
        name, equals, text = override.partition("=")
        key = tuple(name.strip().split("."))
        if not equals or not all(key):
            raise InputError(f"{override!r} is not an override. Write KEY=VALUE, such as training.epochs=3.")
        settings = _with(settings, key, Document(text, override, key).value)
        places = {known: place for known, place in places.items() if known[: len(key)] != key} | {key: f"{override}: "}
        places.setdefault(key[:1], places[key])
        overridden.append(key)

    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(explain(error, lambda key: _place(places, key))) from None
    if config.model.type == "python" and "numeric" not in config.data.model_fields_set:
        config = _with(config, ("data", "numeric"), "raw")
    for key in PATH_KEYS:
        value = getattr(config if len(key) == 1 else getattr(config, key[0]), key[-1])
        if isinstance(value, str | list):
            from_command = key in overridden or key[:1] in overridden
            config = _with(config, key, _absolute(value, Path.cwd() if from_command else folder))
    return config


def dump(config: Config) -> str:
    """YAML with every default filled in, which `load` reads back."""
    return yaml.dump(_plain(config), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=120)


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES or (encoding := encoding_of(content)) is None:
        raise InputError(f"{path} is not a config, which is YAML text of at most 1 MiB. `shardgrad init` writes one.")
    document = Document(content.decode(encoding), str(path))
    if not isinstance(document.value, dict):
        raise InputError(
            f"{path} is not a config, which needs `data:` with `train:` and `target:` indented under it. "
            "`shardgrad init DATA --target COLUMN` writes one."
        )
    return document


def _given(value: Any) -> Any:
    """Sections as the keys that were set in them, since an override in a section would not be checked."""
    return {key: _given(getattr(value, key)) for key in value.model_fields_set} if isinstance(value, Section) else value


def _with(holder: Any, key: Key, value: Any) -> Any:
    """A copy of a section or a mapping, with `value` at `key`."""
    if not key:
        return value
    if isinstance(holder, Section):
        return holder.model_copy(update={key[0]: _with(getattr(holder, key[0]), key[1:], value)})
    mapping = dict(holder) if isinstance(holder, Mapping) else {}
    return mapping | {key[0]: _with(mapping.get(key[0]), key[1:], value)}


def _place(places: dict[Key, str], key: Key) -> str:
    return next((places[key[:length]] for length in range(len(key), -1, -1) if key[:length] in places), "")


def _absolute(path: Any, folder: Path) -> Any:
    if isinstance(path, list):
        return [_absolute(each, folder) for each in path]
    if "://" in path or path == IN_MEMORY:
        return path
    path = os.path.expanduser(path)
    is_pattern = glob.escape(path) != path and not (folder / path).exists()
    return os.path.normpath(os.path.join(glob.escape(str(folder)) if is_pattern else folder, path))


def _plain(value: Any) -> Any:
    """What YAML cannot hold, or not in a config's size, is only named."""
    if is_frame(value):
        return IN_MEMORY
    if isinstance(value, Section | dict):
        return {key: _plain(item) for key, item in dict(value).items()}
    if hasattr(value, "tolist") and getattr(value, "size", math.inf) <= MOST_ITEMS:  # NumPy's arrays and scalars
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or type(value) in (str, int, float, bool) else f"<{type(value).__name__}>"
