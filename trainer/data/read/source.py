"""One set of rows, from any number of files or a frame."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from trainer.config.data import is_frame
from trainer.data.parallel import in_order
from trainer.data.read.chunk import Chunk, Reader, Request, coalesced, require
from trainer.data.read.delimited import DelimitedReader
from trainer.data.read.files import File, find_files
from trainer.data.read.jsonl import JsonLinesReader
from trainer.data.read.libsvm import LibsvmReader, is_libsvm
from trainer.data.read.lines import head
from trainer.data.read.tables import FrameReader, ParquetReader
from trainer.errors import InputError

JSON_START = re.compile(r'\s*+(\[\s*+)?\{\s*+["}]')
JSON_ENDING = re.compile(r"(?i)\.(jsonl|ndjson)(\.\w{2,3})?$")

Progress = Callable[[str, float | None], None]


class Source:
    def __init__(self, source: Any, request: Request) -> None:
        self.request = request
        self.frame = source if is_frame(source) else None
        paths = [] if is_frame(source) else source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"Expected a path, or pandas, Polars or Arrow data, not {type(source).__name__}.")
        self.files = find_files(paths)
        self.name = ", ".join(map(str, paths)) or FrameReader.name

    @cached_property
    def readers(self) -> list[Reader]:
        if self.frame is not None:
            return [FrameReader(self.frame, self.request)]
        readers = list(in_order(partial(_open, request=self.request), self.files))
        return [
            _Partitioned(reader, file) if file.partition else reader
            for reader, file in zip(readers, self.files, strict=True)
        ]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for reader in self.readers for name in reader.names))

    @property
    def notes(self) -> list[str]:
        """The first few things that reading has had to decide."""
        return [f"{reader.name}: {note}" for reader in self.readers for note in reader.notes.values()][:5]

    @property
    def has_fixed_columns(self) -> bool:
        return not any(isinstance(reader, JsonLinesReader) for reader in self.readers)

    def require(self, columns: Collection[str], role: str) -> None:
        """JSON Lines leave missing values out, so there a single one of the columns will do."""
        for reader in self.readers:
            if not isinstance(reader, JsonLinesReader) or not set(columns) & set(reader.names):
                require(reader, columns, role)

    def first_chunk(self, columns: Sequence[str]) -> Chunk | None:
        return next(filter(len, (parse() for reader in self.readers for parse, _ in reader.pieces(columns))), None)

    def chunks(
        self, columns: Sequence[str] | None = None, progress: Progress | None = None, activity: str = "Reading"
    ) -> Iterator[Chunk]:
        sizes = [file.size for file in self.files] or [1]

        def pieces() -> Iterator[Callable[[], Chunk]]:
            before, total = 0, sum(sizes)
            for reader, size in zip(self.readers, sizes, strict=True):
                for parse, fraction in reader.pieces(columns):
                    yield parse
                    if progress:
                        progress(activity, (before + fraction * size) / total)
                before += size

        return coalesced(filter(len, in_order(lambda parse: parse(), pieces())))


def _open(file: File, request: Request) -> Reader:
    try:
        with file.open() as raw:
            is_parquet = raw.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {os.strerror(error.errno) if error.errno else error}.") from None
    given = None if request.remembered else request.dialect.format
    if is_parquet or given == "parquet":
        return ParquetReader(file, request)
    text = head(file, request)
    if given == "jsonl" or (not given and (JSON_START.match(text) or JSON_ENDING.search(file.name))):
        return JsonLinesReader(file, request, text)
    if given == "libsvm" or (not given and is_libsvm(text)):
        return LibsvmReader(file, request, text)
    return DelimitedReader(file, request, text)


class _Partitioned:
    """Adds the columns that Spark, Hive and Arrow write into folder names in place of the files."""

    def __init__(self, reader: Reader, file: File) -> None:
        self.reader, self.name, self.notes = reader, reader.name, reader.notes
        self.values = {
            unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in file.partition
            if name not in reader.names
        }
        self.names = [*reader.names, *self.values]

    def pieces(self, columns: Sequence[str] | None) -> Iterator[tuple[Callable[[], Chunk], float]]:
        return ((partial(self._widened, parse), fraction) for parse, fraction in self.reader.pieces(columns))

    def _widened(self, parse: Callable[[], Chunk]) -> Chunk:
        chunk = parse()
        table = chunk.table
        for name, value in self.values.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return replace(chunk, table=table)
