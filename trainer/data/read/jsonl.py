"""JSON Lines: an object on each line. A row may leave keys out."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from trainer.data.read.chunk import Chunk, Notes, Piece, Request
from trainer.data.read.files import File
from trainer.data.read.lines import Block, blocks, line_place
from trainer.data.read.tables import MAX_DEPTH, column_of, flattened, leaves
from trainer.errors import InputError


class JsonLinesReader:
    def __init__(self, file: File, request: Request, head: str) -> None:
        self.file, self.request, self.name = file, request, file.name
        self.notes: Notes = {}
        self.names = self._parse(Block(head.encode(), 1, 0.0)).table.column_names

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        return ((partial(self._parse, block), block.fraction) for block in blocks(self.file, self.request, self.notes))

    def _parse(self, block: Block) -> Chunk:
        table = None
        if _is_shallow(block.text):
            with suppress(pa.ArrowException):
                options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.text) + 1)
                table = flattened(pyarrow.json.read_json(pa.BufferReader(block.text), options), self.name)
        if table is None or any(map(_is_altered, table.columns)):
            table = flattened(self._parse_as_text(block), self.name)
        dialect = self.request.dialect
        return Chunk(table, partial(line_place, self.name, block), dialect.decimal, dialect.missing)

    def _parse_as_text(self, block: Block) -> pa.Table:
        """For what Arrow refuses or rounds: a key with numbers and words, or integers beyond 64 bits."""
        rows = []
        for line, text in enumerate(block.text.split(b"\n"), block.line):
            try:
                if text.strip():
                    rows.append(dict(leaves(json.loads(text, parse_int=str, parse_float=str, parse_constant=str))))
            except (ValueError, AttributeError, RecursionError):
                raise InputError(
                    f"{self.name}, line {line}: not a whole JSON object, or one nested more than {MAX_DEPTH} deep. "
                    "JSON Lines has one object on each line, and no brackets or commas around them."
                ) from None
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: column_of([row.get(name) for row in rows]) for name in names})


def _is_shallow(text: bytes) -> bool:
    """Arrow recurses without a limit, so deep nesting must not reach it."""
    brackets = text.translate(None, bytes(set(range(256)) - set(b"[]{}")))
    for _ in range(MAX_DEPTH // 2):
        brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
    return not brackets


def _is_altered(column: pa.ChunkedArray) -> bool:
    """Arrow rounds long integers, and drops the time zone of a date."""
    if pa.types.is_floating(column.type):
        return (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
    return pa.types.is_timestamp(column.type)
