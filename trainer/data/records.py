"""A few rows given as dicts, encoded without Arrow, whose every call costs as much as a whole prediction.

Only plain values take the short way. Anything else, and every mistake, goes to the code that reads files.
"""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from trainer.config.data import clean_name
from trainer.data import encodings
from trainer.data.cells.times import EPOCH
from trainer.data.cells.tokens import canonical, hash_bytes
from trainer.data.read import Chunk
from trainer.data.read.chunk import suggest
from trainer.data.read.tables import column_of, leaves
from trainer.data.rows import Bags, Rows
from trainer.errors import InputError

if TYPE_CHECKING:
    from trainer.data.encoder import Encoder

Record = Mapping[str, Any]

MOST_RECORDS = 256  # beyond this, Arrow is the quicker way
LARGEST = 1e18  # no value below this overflows float32 when it is scaled
ASCII_WORD = re.compile(r"[a-z0-9]+")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?", re.ASCII)
PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}


class RecordEncoder:
    def __init__(self, encoder: "Encoder") -> None:
        self.encoder, self.schema = encoder, encoder.schema
        numeric = [column for column in encoder.columns if isinstance(column, encodings.Numeric)]
        self.names = [column.name for column in numeric]
        self.places = np.array([self.schema.numbers[name].start for name in self.names], np.intp)
        self.shift, self.scale, self.fill, self.knee = (
            np.array([[each.shift, each.scale, each.fill, each.knee or np.inf] for each in numeric]).reshape(-1, 4).T
        )
        marked = [
            (place, self.schema.numbers[each.indicator].start) for place, each in enumerate(numeric) if each.indicator
        ]
        self.marked, self.marks = np.array(marked, np.intp).reshape(-1, 2).T
        self.others = [column for column in encoder.columns if not isinstance(column, encodings.Numeric)]

    def __call__(self, records: Sequence[Record]) -> Rows:
        if 0 < len(records) <= MOST_RECORDS and not self.encoder.dialect.missing:
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                return self._directly(records)
        return self.encoder.encode(self._as_chunk(records), labelled=False)

    def _as_chunk(self, records: Sequence[Record]) -> Chunk:
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("Each record should be a dict from column names to values.")
        rows = [{clean_name(name): value for name, value in leaves(record)} for record in records]
        for name in self.encoder.inputs:
            if rows and not any(name in row for row in rows):
                raise InputError(f"The records have no {name!r} (None means missing). {suggest(name, list(rows[0]))}")
        table = pa.table({name: column_of([row.get(name) for row in rows]) for name in self.encoder.inputs})
        return Chunk(table, lambda row: f"record {row + 1}", self.encoder.dialect.decimal, self.encoder.dialect.missing)

    def _directly(self, records: Sequence[Record]) -> Rows:
        numbers = np.empty((len(records), self.schema.width), self.encoder.precision)
        if self.names:
            values = _plain_numbers([record[name] for record in records for name in self.names]).reshape(
                len(records), -1
            )
            numbers[:, self.places] = encodings.rescale(values, self.shift, self.scale, self.fill, self.knee)
            if len(self.marks):
                numbers[:, self.marks] = np.isnan(values[:, self.marked])
        categories: list[Any] = []
        bags = {}
        for column in self.others:
            cells = [record[column.name] for record in records]
            if isinstance(column, encodings.Categorical):
                categories.append([column.index.get(_token(cell), 0) for cell in cells])
            elif isinstance(column, encodings.Hashed):
                categories.append([hash_bytes(_token(cell).encode()) % column.buckets for cell in cells])
            else:
                for name, encoded in _encode(column, cells).items():
                    if isinstance(encoded, Bags):
                        bags[name] = Bags(encoded.offsets, encoded.indices, encoded.values.astype(numbers.dtype))
                    elif name in self.schema.categories:
                        categories.append(encoded)
                    else:
                        start, shape = self.schema.numbers[name]
                        numbers[:, start : start + math.prod(shape)] = encoded.reshape(len(records), -1)
        indices = np.array(categories, np.int32).reshape(-1, len(records)).T
        return Rows(numbers, np.ascontiguousarray(indices), bags, None, None)


def _encode(column: encodings.AnyEncoding, cells: list[Any]) -> encodings.Encoded:
    match column:
        case encodings.Datetime():
            return column.from_seconds(np.array([_seconds(cell, column.format) for cell in cells]))
        case encodings.Vector() if (matrix := np.array(cells)).dtype.kind in "fiu":
            return column.from_matrix(_bounded(matrix).reshape(len(cells), math.prod(column.shape)))
        case encodings.Sparse() if all(isinstance(cell, dict) for cell in cells):
            indices = np.array([int(index) for cell in cells for index in cell], np.int64)
            values = _plain_numbers([value for cell in cells for value in cell.values()])
            return column.from_pairs(np.array(list(map(len, cells))), indices, values)
        case encodings.Text() if all(isinstance(cell, str) and cell.isascii() for cell in cells):
            rows = [ASCII_WORD.findall(cell.lower()) for cell in cells]
        case encodings.List() if all(isinstance(cell, list) for cell in cells):
            rows = [list(map(_token, cell)) for cell in cells]
        case _:
            raise TypeError
    hashes = np.array([hash_bytes(token.encode()) for row in rows for token in row], np.uint32)
    return column.pool(np.array(list(map(len, rows))), hashes)


def _plain_numbers(values: list[Any]) -> np.ndarray:
    if not PLAIN_NUMBERS.issuperset(map(type, values)):
        raise TypeError
    return _bounded(np.array(values, np.float64))


def _bounded(values: np.ndarray) -> np.ndarray:
    if (np.abs(values) > LARGEST).any():
        raise OverflowError
    return values


def _token(value: Any) -> str:
    if isinstance(value, str):
        return canonical(value.strip())
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | np.integer):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST:
        return str(int(value))
    raise TypeError


def _seconds(value: Any, form: str | None) -> float:
    if isinstance(value, str) and ISO_TIME.fullmatch(value) and "%" not in (form or ""):
        value = datetime.fromisoformat(value)
    if not isinstance(value, datetime):
        raise TypeError
    return float((value.replace(tzinfo=None) - EPOCH) // timedelta(seconds=1))
