"""The column to predict: from labels to what a model learns, and from a model's outputs back to labels."""

import difflib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from trainer.data.cells import Cells
from trainer.data.cells.column import is_number
from trainer.data.cells.numbers import PLAIN
from trainer.data.cells.tokens import canonical
from trainer.data.rows import Task

DECIMAL = re.compile(r"[-+]?\d+[.,]\d+|\+\d+", re.ASCII)


def label_key(text: str) -> str:
    """What the spellings of a label share: `+1`, `1.0` and `1` are one class."""
    if DECIMAL.fullmatch(text) and not re.search(r",\d{3}$", text):
        return canonical(repr(float(text.replace(",", ".")))) if not text[1:].isdigit() else text.lstrip("+")
    return canonical(text)


def is_numeral(text: str) -> bool:
    return bool(re.fullmatch(PLAIN, label_key(text), re.ASCII))


@dataclass(frozen=True)
class Spelling:
    """How the target is written."""

    name: str
    labels: dict[str, str] = field(default_factory=dict)  # other spellings, and the label
    missing: list[str] = field(default_factory=list)  # words that mean no label, in lower case

    def clean(self, cells: Cells) -> Cells:
        """The column with each label in its main spelling, and null for no label."""
        if not self.labels and self._is_plain(cells):
            return cells
        respelt = {label_key(other): label for other, label in self.labels.items()}
        texts = cells.distinct.texts.to_pylist()
        if respelt:
            texts = [respelt.get(label_key(text), text) for text in texts]
        labels = pa.array([None if text.lower() in self.missing else text or None for text in texts], pa.string())
        return cells.holding(labels.take(cells.distinct.codes))

    def _is_plain(self, cells: Cells) -> bool:
        if is_number(cells.array.type) or pa.types.is_boolean(cells.source.type):
            return True
        return not len(cells.parsed.words) and np.isnan(cells.parsed.values).sum() == cells.array.null_count

    def present(self, cells: Cells) -> np.ndarray:
        cleaned = self.clean(cells)
        if cleaned is cells and not len(cells.parsed.words):
            return ~np.isnan(cells.parsed.values)
        return cleaned.array.is_valid().to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Target:
    spelling: Spelling
    task: Task
    classes: list[str] = field(default_factory=list)  # as written; a binary task's positive class is the last
    label_type: Literal["text", "integer", "boolean"] = "text"
    shift: float = 0.0
    scale: float = 1.0

    @cached_property
    def _index(self) -> dict[str, int]:
        return {label_key(label): place for place, label in enumerate(self.classes)}

    @cached_property
    def _labels(self) -> pa.Array:
        return pa.array(self.classes).cast({"text": "string", "integer": "int64", "boolean": "bool"}[self.label_type])

    def encode(self, cells: Cells, dtype: str) -> np.ndarray:
        """For rows that all have a label."""
        cells = self.spelling.clean(cells)
        if self.task == "regression":
            return ((cells.numbers().astype(np.float64) - self.shift) / self.scale).astype(dtype)
        texts, codes = cells.distinct
        classes = np.array([self._index.get(label_key(text), -1) for text in texts.to_pylist()], np.int32)[codes]
        if (classes < 0).any():
            raise self._unknown(cells, int(classes.argmin()))
        return classes if self.task == "multiclass" else classes.astype(dtype)

    def _unknown(self, cells: Cells, row: int) -> Exception:
        label = cells.distinct.texts[cells.distinct.codes[row]].as_py()[:100]
        nearest = difflib.get_close_matches(label, self.classes, 1, 0)[0]
        known = ", ".join(map(repr, self.classes[:10])) + ", ..." * (len(self.classes) > 10)
        return cells.error(
            row,
            f"is not among the training labels ({known}). If it is another spelling, say so: "
            f"data.labels: {{{label!r}: {nearest!r}}}.",
        )

    def outputs(self, raw: np.ndarray) -> pa.Table:
        chosen, numbers = self._decode(raw)
        labels = [] if chosen is None else [self._labels.take(chosen)]
        return pa.table([*labels, *np.ascontiguousarray(numbers.T)], names=self._output_names)

    def output_records(self, raw: np.ndarray) -> list[dict[str, Any]]:
        chosen, numbers = self._decode(raw)
        rows = numbers.tolist()
        if chosen is not None:
            rows = [[self._label_list[place], *row] for place, row in zip(chosen.tolist(), rows, strict=True)]
        return [dict(zip(self._output_names, row, strict=True)) for row in rows]

    @cached_property
    def _label_list(self) -> list[Any]:
        return self._labels.to_pylist()

    @cached_property
    def _output_names(self) -> list[str]:
        if self.task == "multiclass":
            return ["prediction", *(f"probability_{label}" for label in self.classes)]
        return ["prediction", "probability"] if self.task == "binary" else ["prediction"]

    def _decode(self, raw: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """Each row's class, and its probabilities or its value."""
        raw = np.asarray(raw, np.float64).reshape(len(raw), len(self.classes) if self.task == "multiclass" else 1)
        if self.task == "regression":
            return None, raw * self.scale + self.shift
        if self.task == "binary":
            return (raw[:, 0] > 0).astype(np.int8), np.exp(-np.logaddexp(0, -raw))
        odds = np.exp(raw - raw.max(axis=1, keepdims=True))
        return raw.argmax(axis=1), odds / odds.sum(axis=1, keepdims=True)
