"""What the config says of each column: target, weight, ignored or an input, and of which type."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from trainer.config.data import DataConfig, Feature
from trainer.data.read import Request, Source
from trainer.data.read.chunk import suggest
from trainer.data.split import as_split
from trainer.errors import InputError


class Roles:
    def __init__(self, data: DataConfig) -> None:
        self.data = data
        split = as_split(data.validation)
        self.group = split.group if split else None
        self.splitting = [name for name in (self.group, split and split.by) if isinstance(name, str)]

    def request(self) -> Request:
        data = self.data
        return Request(data, {data.target, *(data.columns or ())}, data.target)

    def inputs(self, names: Iterable[str]) -> list[str]:
        special = (self.data.target, self.data.weight)
        return [name for name in names if name not in special and not self.why_ignored(name)]

    def why_ignored(self, name: str) -> str | None:
        if any(_matches(name, pattern) for pattern in self.data.ignore):
            return "it is in data.ignore"
        if name == self.group and name not in self.data.features:
            return "it groups the rows for validation, where all its values are new"
        return None

    def feature(self, name: str) -> Feature | None:
        """A column's own entry wins, then the first pattern that fits."""
        features = self.data.features
        return features.get(name) or next((features[key] for key in features if _matches(name, key)), None)

    def check(self, source: Source) -> None:
        """That the training files have every column that the config names."""
        data = self.data
        if data.weight == data.target:
            raise InputError("data.weight and data.target name the same column.")
        source.require([data.target], "data.target")
        source.require([data.weight] if data.weight else [], "data.weight")
        source.require(self.splitting, "data.validation")
        names = source.names
        source.require(self.inputs(names), "other training files have it; see data.ignore")
        for key, patterns in (("ignore", data.ignore), ("features", data.features)):
            for pattern in patterns if source.has_fixed_columns else ():
                if pattern not in names and not any(_matches(name, pattern) for name in names):
                    raise InputError(f"{source.name} has no column {pattern!r} (data.{key}). {suggest(pattern, names)}")


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or (("*" in pattern or "?" in pattern or "[" in pattern) and fnmatchcase(name, pattern))
