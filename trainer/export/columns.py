"""The encoder as ONNX operations: from an input for each raw column to the arrays that a model reads."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainer.data import encodings
from trainer.data.cells.times import DAY, calendar_part
from trainer.data.cells.tokens import WHOLE_NUMBER
from trainer.export.writer import Value, Writer, tensor

WORD = r"[\pL\pN\pM]+"
DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats


class Columns:
    """Gathers the encoded columns by the names of the schema."""

    def __init__(self, w: Writer, missing: Sequence[str]) -> None:
        self.w, self.missing = w, missing
        self.numbers: dict[str, Value] = {}  # float64, (rows, size)
        self.categories: dict[str, Value] = {}  # int64, (rows,)
        self.bags: dict[str, tuple[Value, Value]] = {}  # int64 indices and float64 weights, (rows, entries)

    def add(self, column: encodings.AnyEncoding, name: str) -> None:
        """Declares the column's input under `name`."""
        w = self.w
        match column:
            case encodings.Numeric():
                self._numeric(column, self._number_input(name))
            case encodings.Vector():
                self._vector(column, self._number_input(name, (math.prod(column.shape),)))
            case encodings.Datetime():
                self._datetime(column, w.op("Floor", w.input(name, np.float64)))
            case encodings.Categorical():
                self.categories[column.name] = self._looked_up(self._tokens(w.input(name, str)), column.values)
            case encodings.Hashed():
                self.categories[column.name] = self._hashed(self._tokens(w.input(name, str)), column.buckets)
            case encodings.Text():
                self.bags[column.name] = self._pooled(self._words(w.input(name, str)), column.buckets, 0.5)
            case encodings.List():
                items = self._tokens(w.input(name, str, (f"{name} items",)))
                self.bags[column.name] = self._pooled(items, column.buckets, 1.0)
            case encodings.Sparse():
                shape = (f"{name} entries",)
                self._sparse(column, w.input(f"{name}_indices", np.int64, shape), self._number_input(name, shape))

    def _number_input(self, name: str, shape: tuple[int | str, ...] = ()) -> Value:
        x = self.w.input(name, np.float64, shape)
        for word in self.missing:
            with contextlib.suppress(ValueError):
                x = self.w.op("Where", self.w.op("Equal", x, float(word)), np.nan, x)
        return x

    def _numeric(self, column: encodings.Numeric, x: Value) -> None:
        op, absent = self.w.op, self.w.op("IsNaN", x)
        z = op("Div", op("Sub", op("Where", absent, float(column.fill), x), float(column.shift)), float(column.scale))
        if column.knee is not None:
            size, knee = op("Abs", z), float(column.knee)
            beyond = op("Log", op("Add", op("Relu", op("Sub", size, knee)), 1.0))
            z = op("Mul", op("Sign", z), op("Add", op("Min", size, knee), beyond))
        self.numbers[column.name] = self.w.reshape(z, (1,))
        if column.indicator:
            self.numbers[column.indicator] = self.w.reshape(self.w.cast(absent, np.float64), (1,))

    def _vector(self, column: encodings.Vector, x: Value) -> None:
        op, absent = self.w.op, self.w.op("IsNaN", x)
        z = op("Div", op("Sub", x, np.array(column.shift, float)), np.array(column.scale, float))
        self.numbers[column.name] = op("Where", absent, 0.0, z)
        if column.indicator:
            self.numbers[column.indicator] = op("ReduceMax", self.w.cast(absent, np.float64), [1])

    def _datetime(self, column: encodings.Datetime, seconds: Value) -> None:
        self._numeric(column.trend, seconds)
        op, absent = self.w.op, self.w.op("IsNaN", seconds)

        def cycle(unit: float, length: int) -> Value:
            count = op("Floor", op("Div", op("Where", absent, 0.0, seconds), unit))
            return op("Mod", self.w.cast(count, np.int64), length)

        for name, (part, seen) in zip(column.categories(), column.parts.items(), strict=True):
            # Each part repeats, so a table over one cycle, made by the encoder's own calendar, gives it.
            unit, length = {"hour": (3600.0, 24), "weekday": (DAY * 1.0, 7)}.get(part, (DAY * 1.0, DAYS_IN_400_YEARS))
            index = np.zeros(32, np.uint8)
            index[seen] = np.arange(1, len(seen) + 1)
            table = index[calendar_part(np.arange(length) * unit, part)]
            self.categories[name] = op("Where", absent, 0, self.w.cast(op("Gather", table, cycle(unit, length)), int))

    def _tokens(self, texts: Value) -> Value:
        """The canonical spellings, as in `tokens.canonical` but for the composing of accents."""
        op = self.w.op
        texts = self._without_missing(self._first_piece(texts, maxsplit=0))
        is_whole = op("RegexFullMatch", texts, pattern=WHOLE_NUMBER.pattern)
        texts = op("Where", is_whole, self._first_piece(texts, delimiter=".", maxsplit=1), texts)
        for word in ("true", "false"):
            texts = op("Where", op("RegexFullMatch", texts, pattern=f"(?i){word}"), np.array(word), texts)
        return texts

    def _without_missing(self, texts: Value) -> Value:
        for word in self.missing:
            for spelling in (word, f"{word}.0"):
                texts = self.w.op("Where", self.w.op("Equal", texts, np.array(spelling)), np.array(""), texts)
        return texts

    def _first_piece(self, texts: Value, **how: Any) -> Value:
        """With no delimiter and no splits, this trims spaces."""
        op, shape = self.w.op, self.w.op("Shape", texts)
        # One more text, so that there is a first piece to take even if all the others are empty.
        pieces = self.w.ops("StringSplit", 2, op("Concat", op("Reshape", texts, [-1]), ["."], axis=0), **how)[0]
        return op("Reshape", op("Slice", pieces, [0, 0], [-1, 1]), shape, allowzero=1)

    def _words(self, texts: Value) -> Value:
        op = self.w.op
        texts = op("Concat", self._without_missing(texts), ["a"], axis=0)
        lowered = op("StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C.UTF-8")
        return op("Slice", op("Tokenizer", lowered, mark=0, mincharnum=1, pad_value="", tokenexp=WORD), [0], [-1])

    def _looked_up(self, tokens: Value, values: list[str]) -> Value:
        keys, places = np.array(values or [""], object), np.arange(1, len(values) + 1) if values else np.array([0])
        return self.w.op(
            "LabelEncoder",
            tokens,
            keys_tensor=tensor(keys),
            values_tensor=tensor(places),
            default_tensor=tensor(np.array([0])),
        )

    def _hashed(self, tokens: Value, buckets: int) -> Value:
        return self.w.op("Mod", self.w.cast(self.w.op("MurmurHash3", tokens, positive=1, seed=0), np.int64), buckets)

    def _pooled(self, tokens: Value, buckets: int, power: float) -> tuple[Value, Value]:
        op = self.w.op
        present = self.w.cast(op("Not", op("Equal", tokens, np.array(""))), np.float64)
        counts = op("Max", op("ReduceSum", present, [1]), 1.0)
        return self._hashed(tokens, buckets), op("Mul", present, op("Pow", counts, -power))

    def _sparse(self, column: encodings.Sparse, indices: Value, values: Value) -> None:
        op = self.w.op
        known = op("And", op("GreaterOrEqual", indices, 0), op("Less", indices, column.size))
        known, indices = op("And", known, op("Not", op("IsNaN", values))), op("Where", known, indices, 0)
        if column.scaled:
            scales = np.ones(column.size)
            scales[column.scaled] = column.scales
            values = op("Div", values, op("Gather", scales, indices))
        self.bags[column.name] = indices, op("Where", known, values, 0.0)
