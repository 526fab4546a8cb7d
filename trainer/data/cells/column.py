"""One column of one chunk. Text is interpreted once for each distinct value."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells import numbers, tokens
from trainer.data.limits import MAX_CELL_BYTES
from trainer.errors import InputError

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TRUTH = {"true": 1.0, "false": 0.0}


class Distinct(NamedTuple):
    texts: pa.Array  # trimmed, and empty for a missing value; trimming may make two alike
    codes: np.ndarray  # each row's place in `texts`


class Parsed(NamedTuple):
    values: np.ndarray  # NaN for a missing value or a word
    words: np.ndarray = np.empty(0, np.int64)  # the rows that hold one
    unclear: np.ndarray = np.empty(0, np.int64)  # the rows whose decimal mark is in doubt
    marks: Mapping[str, int] = {}  # the decimal mark that the cells show, and a row that shows it


@dataclass(frozen=True)
class Cells:
    name: str
    source: pa.Array | pa.ChunkedArray
    place: Callable[[int], str]
    decimal: str | None = None
    missing: Sequence[str] = ()
    file: str = ""

    def __len__(self) -> int:
        return len(self.source)

    def error(self, row: SupportsInt, problem: str) -> InputError:
        value = self.source[int(row)].as_py()
        value = "the empty cell" if value is None else reprlib.repr(value)
        return InputError(f"{self.place(int(row))}, column {self.name!r}: {value} {problem}")

    def holding(self, values: pa.Array, rows: np.ndarray | None = None) -> "Cells":
        """Other values in the same column. `rows` says which row each comes from, if not one from each."""
        place = self.place
        return replace(self, source=values, place=place if rows is None else lambda item: place(int(rows[item])))

    @cached_property
    def array(self) -> pa.Array:
        """The values, with Arrow's many kinds of text reduced to one."""
        array = self.source
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if pa.types.is_dictionary(array.type):
            array = self.holding(array.dictionary).array.take(array.indices)
        kind = array.type
        if pa.types.is_float16(kind):
            return array.cast(pa.float32())
        if pa.types.is_duration(kind):
            return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), float(TICKS_PER_SECOND[kind.unit]))
        if is_number(kind) or pa.types.is_nested(kind) or pa.types.is_timestamp(kind):
            return array
        try:
            array = array if kind == pa.string() else array.cast(pa.string())
        except pa.ArrowException:
            array = pa.array([value and value.hex() for value in array.to_pylist()], pa.string())
        if array.nbytes > MAX_CELL_BYTES and (lengths := self._lengths(array)).max() > MAX_CELL_BYTES:
            limit = f"is longer than the limit of {MAX_CELL_BYTES >> 20} MiB."
            raise self.error(lengths.argmax(), f"{limit} Shorten it, or list the column in data.ignore.")
        return array

    @staticmethod
    def _lengths(texts: pa.Array) -> np.ndarray:
        return np.diff(np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset))

    @cached_property
    def distinct(self) -> Distinct:
        if pa.types.is_nested(self.array.type):
            raise self.error(0, "is a list, where a single value is expected. See data.features.")
        encoded = self.array.dictionary_encode(null_encoding="encode")
        return Distinct(self._texts(encoded.dictionary), encoded.indices.to_numpy())

    def _texts(self, values: pa.Array) -> pa.Array:
        texts = tokens.as_text(values)
        if not self.missing:
            return texts
        spellings = [*self.missing, *(f"{value}.0" for value in self.missing)]
        return pc.if_else(pc.is_in(texts, pa.array(spellings)), "", texts)

    def texts_at(self, rows: np.ndarray) -> pa.Array:
        if "distinct" in self.__dict__:
            return self.distinct.texts.take(self.distinct.codes[rows])
        return self._texts(self.array.take(rows))

    def count_missing(self) -> int:
        if "distinct" in self.__dict__:
            return int(np.count_nonzero((self._lengths(self.distinct.texts) == 0)[self.distinct.codes]))
        return int(np.count_nonzero(self._lengths(self._texts(self.array)) == 0))

    @cached_property
    def tokens(self) -> pa.Array:
        """The canonical spelling of each of `distinct.texts`."""
        return tokens.canonical_all(self.distinct.texts)

    @cached_property
    def parsed(self) -> Parsed:
        parsed = self._parse()
        if sentinels := [value for value in map(_as_float, self.missing) if value is not None]:
            is_sentinel = np.isin(parsed.values, np.array(sentinels, parsed.values.dtype))
            return parsed._replace(values=np.where(is_sentinel, np.nan, parsed.values))
        return parsed

    def _parse(self) -> Parsed:
        if is_number(self.array.type):
            values = self.array.to_numpy(zero_copy_only=False)
            return Parsed(values if values.dtype.kind == "f" else values.astype(np.float64))
        if self.array.type == pa.string() and self.decimal != "," and (plain := numbers.cast(self.array)) is not None:
            has_point = plain > np.floor(plain)
            return Parsed(plain, marks={".": int(has_point.argmax())} if has_point.any() else {})
        texts, codes = self.distinct
        values, is_word, is_unclear, mark, shows_mark = numbers.parse(texts, self.decimal)
        marks = {mark: int(shows_mark[codes].argmax())} if mark else {}
        return Parsed(values[codes], np.flatnonzero(is_word[codes]), np.flatnonzero(is_unclear[codes]), marks)

    def numbers(self) -> np.ndarray:
        """Finite numbers, or NaN for missing. Anything else is the user's to settle."""
        values, words, unclear, _ = self.parsed
        if len(words):
            values = values.copy()
            values[words] = np.array([TRUTH.get(token, np.nan) for token in self.tokens.to_pylist()])[
                self.distinct.codes[words]
            ]
            if len(strays := words[np.isnan(values[words])]):
                raise self.not_a_number(strays[0])
        if len(unclear):
            raise self.unclear_number(unclear[0])
        if np.isinf(values).any():
            raise self.infinite(np.isinf(values).argmax())
        return values

    def not_a_number(self, row: SupportsInt) -> InputError:
        return self.error(
            row,
            "is not a number. Correct it; or list it in data.missing; or, if the column holds categories, say so in "
            "data.features (for the target, in data.task).",
        )

    def unclear_number(self, row: SupportsInt) -> InputError:
        return self.error(row, numbers.UNCLEAR)

    def infinite(self, row: SupportsInt) -> InputError:
        return self.error(row, "is infinite or too large. To read it as missing, set data.missing: [inf, -inf].")


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
