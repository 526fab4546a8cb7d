"""What every reader is asked for, and what it gives."""

import difflib
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa

from trainer.config.data import Dialect, clean_name
from trainer.data.cells import Cells
from trainer.data.limits import MAX_COLUMNS
from trainer.errors import InputError

CHUNK_CELLS = 1 << 21
ENOUGH_ROWS, ENOUGH_BYTES = 4096, 48 << 20


@dataclass(frozen=True)
class Request:
    dialect: Dialect
    expected: Collection[str]  # names that mark a line as the header
    target: str
    remembered: bool = False  # the dialect is that of the training files, and yields to what this file shows


@dataclass(frozen=True)
class Chunk:
    table: pa.Table
    place: Callable[[int], str]  # of a row, such as "a.csv, line 7"
    decimal: str | None = None
    missing: Sequence[str] = ()
    file: str = ""

    def __len__(self) -> int:
        return self.table.num_rows

    def column(self, name: str) -> pa.ChunkedArray:
        """JSON Lines may leave a key out of any number of rows."""
        index = self.table.schema.get_field_index(name)
        return self.table.column(index) if index >= 0 else pa.chunked_array([pa.nulls(len(self), pa.string())])

    def cells(self, name: str) -> Cells:
        return Cells(name, self.column(name), self.place, self.decimal, self.missing, self.file)

    def filter(self, kept: np.ndarray) -> "Chunk":
        if kept.all():
            return self
        place, rows = self.place, np.flatnonzero(kept)
        return replace(self, table=self.table.take(rows), place=lambda row: place(int(rows[row])))


def coalesced(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Joins chunks of few rows, from small files or wide ones, since each column of a chunk has a fixed cost."""
    group: list[Chunk] = []
    rows = size = 0
    for chunk in chunks:
        if group and (chunk.decimal != group[0].decimal or chunk.table.schema != group[0].table.schema):
            yield _joined(group)
            group, rows, size = [], 0, 0
        group.append(chunk)
        rows, size = rows + len(chunk), size + min(chunk.table.get_total_buffer_size(), 4 * CHUNK_CELLS)
        if rows >= ENOUGH_ROWS or size >= ENOUGH_BYTES:
            yield _joined(group)
            group, rows, size = [], 0, 0
    if group:
        yield _joined(group)


def _joined(group: list[Chunk]) -> Chunk:
    if len(group) == 1:
        return group[0]
    starts, places = [0, *accumulate(map(len, group))], [chunk.place for chunk in group]

    def place(row: int) -> str:
        part = bisect(starts, row) - 1
        return places[part](row - starts[part])

    return replace(group[0], table=pa.concat_tables(chunk.table for chunk in group), place=place)


# A chunk yet to be parsed, on any thread, and the share of its file that is read with it.
Piece = tuple[Callable[[], Chunk], float]
Notes = dict[str, str]  # what to tell the user about a file, by topic, since a file is read more than once


class Reader(Protocol):
    name: str
    names: list[str]
    notes: Notes

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        """At least the given columns, or all of them."""


def clean_names(names: Sequence[object], origin: str) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{origin} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Check data.delimiter; or store "
            "the numbers as one vector column, or as LIBSVM."
        )
    return [clean_name(name) or f"Unnamed: {place}" for place, name in enumerate(names)]


def require(reader: Reader, columns: Collection[str], role: str) -> None:
    """`role` says what asks for the columns."""
    counts = Counter(reader.names)
    for name in columns:
        if counts[name] > 1:
            raise InputError(
                f"{reader.name} has {counts[name]} columns named {name!r}. Rename one, or use data.ignore."
            )
        if not counts[name]:
            raise InputError(f"{reader.name} has no column {name!r} ({role}). {suggest(name, reader.names)}")


def suggest(name: str, names: Sequence[str]) -> str:
    folded = {known.casefold(): known for known in names}
    if close := difflib.get_close_matches(name.casefold(), folded, 1, 0.75):
        return f"Did you mean {folded[close[0]]!r}?"
    shown = ", ".join(repr(known[:40]) for known in names[:12]) + (", ..." if len(names) > 12 else "")
    return f"Its columns are {shown}. If a file has no header, name its columns in data.columns."


def rows_per_chunk(width: float) -> int:
    return int(np.clip(CHUNK_CELLS / max(width, 1), 16, 1 << 16))
