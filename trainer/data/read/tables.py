"""Data that comes with its own types: Parquet files, and pandas, Polars and Arrow data."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from trainer.data.read.chunk import Chunk, Notes, Piece, Request, clean_names, rows_per_chunk
from trainer.data.read.files import File
from trainer.errors import InputError

MAX_DEPTH = 20


class FrameReader:
    name = "the data frame"

    def __init__(self, frame: Any, request: Request) -> None:
        self.request = request
        self.notes: Notes = {}
        self.table = flattened(_from_pandas(frame) if hasattr(frame, "iloc") else pa.table(frame), self.name)
        self.names = self.table.column_names

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        rows = len(self.table)
        step = rows_per_chunk(max(len(self.names), self.table.get_total_buffer_size() / 8 / max(rows, 1)))
        return _pieces((self.table.slice(start, step) for start in range(0, rows, step)), rows, self.name, self.request)


class ParquetReader:
    def __init__(self, file: File, request: Request) -> None:
        self.file, self.request, self.name = file, request, file.name
        self.notes: Notes = {}
        with self._open() as parquet:
            schema = parquet.schema_arrow
        self._fields = {
            field.name: flattened(pa.schema([field]).empty_table(), self.name).column_names
            if pa.types.is_struct(field.type)
            else [name]
            for field, name in zip(schema, clean_names(schema.names, self.name), strict=True)
            if not field.name.startswith("__index_level_")  # pandas' row labels
        }
        self.names = [name for field in schema.names for name in self._fields.get(field, ())]

    def _open(self) -> Any:
        import pyarrow.parquet

        try:
            return pyarrow.parquet.ParquetFile(self.file.open(), buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"Cannot read {self.name} as Parquet; is it cut off or damaged? {error}")

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        wanted = set(self.names if columns is None else columns)
        fields = [field for field, names in self._fields.items() if wanted.intersection(names)]
        with self._open() as parquet:
            if not (rows := parquet.metadata.num_rows):
                return
            group = parquet.metadata.row_group(0)
            values = sum(group.column(place).num_values for place in range(group.num_columns))
            step = rows_per_chunk(max(values, group.total_byte_size / 8) / max(group.num_rows, 1))
            tables = (
                flattened(pa.Table.from_batches([batch]), self.name)
                for batch in parquet.iter_batches(step, columns=fields)
            )
            try:
                yield from _pieces(tables, rows, self.name, self.request)
            except (pa.ArrowException, OSError) as error:
                raise self._damaged(error) from None


def _pieces(tables: Iterable[pa.Table], rows: int, name: str, request: Request) -> Iterator[Piece]:
    def place(before: int, row: int) -> str:
        return f"{name}, row {before + row + 1}"

    done = 0
    for table in tables:
        chunk = partial(Chunk, table, partial(place, done), request.dialect.decimal, request.dialect.missing)
        done += len(table)
        yield chunk, done / rows


def flattened(table: pa.Table, origin: str) -> pa.Table:
    """Fields of a struct become columns, named `outer.inner`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table.rename_columns(clean_names(table.column_names, origin))


def leaves(row: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """What `flattened` does, for one row. A dict with integer keys is one value: sparse features."""
    if depth > MAX_DEPTH:
        raise RecursionError
    for key, value in row.items():
        if isinstance(value, dict) and any(isinstance(inner, str) for inner in value):
            yield from leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def column_of(values: list[Any]) -> pa.Array:
    """Python values with the type that they share, or else as text."""
    values = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    with suppress(pa.ArrowException, OverflowError, TypeError):
        is_sparse = any(isinstance(value, dict) and value for value in values)
        return pa.array(values, pa.map_(pa.int64(), pa.float64()) if is_sparse else None, from_pandas=True)
    return pa.array(map(_as_text, values), pa.string())


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str) if value else None
    return None if value is None or value != value else str(value)


def _from_pandas(frame: Any) -> pa.Table:
    """Column by column, since Arrow refuses a whole frame for one column that mixes numbers and words."""
    if frame.ndim != 2:
        raise InputError("Expected a DataFrame, not a Series. For a column use `.to_frame()`, for a row `.iloc[[i]]`.")
    columns = {}
    for place, (_, series) in enumerate(frame.items()):
        try:
            columns[str(place)] = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            columns[str(place)] = column_of(series.astype(object).where(series.notna(), None).tolist())
    return pa.table(columns).rename_columns([str(name) for name in frame.columns])
