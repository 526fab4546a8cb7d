"""CSV and its kin. Every cell is read as text: only the whole column can say whether `007` is a number."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trainer.data.limits import MAX_ROW_BYTES
from trainer.data.read.chunk import Chunk, Piece, Request
from trainer.data.read.files import File
from trainer.data.read.layout import find_layout
from trainer.data.read.lines import Block, blocks, count_lines, too_long
from trainer.data.read.records import OpenQuoteError, Record, records
from trainer.errors import InputError

QUOTE, NEWLINE = b'"\n'
UNIT_SEPARATOR = b"\x1f"


class DelimitedReader:
    def __init__(self, file: File, request: Request, head: str) -> None:
        self.file, self.request, self.name = file, request, file.name
        self.layout = find_layout(head, request, file.name)
        self.names = self.layout.names
        self.notes = []
        if count := self.layout.passed_over:
            self.notes.append(f"{file.name}: passed over {count} line{'s' * (count > 1)} above the table.")

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        wanted = set(self.names if columns is None else columns)
        places = [place for place, name in enumerate(self.names) if name in wanted] or [0]
        for block, regular in self._whole_rows():
            yield partial(self._parse, block, regular, places), block.fraction

    def _whole_rows(self) -> Iterator[tuple[Block, bool]]:
        """Blocks that end outside quotes, and whether their quotes are as the standard has them."""
        rest, line = b"", self.layout.first_line
        blank = b" \t\n" + self.layout.delimiter.encode()
        for block in blocks(self.file, self.request):
            above = max(0, self.layout.first_line - block.line)
            text = rest + (b"".join(block.text.split(b"\n", above)[above:]) if above else block.text)
            end, regular = self._last_row_end(text, line)
            # Rows of bare delimiters at the end of a file are a spreadsheet's unused cells, so they are held back.
            if not text[text.rfind(b"\n", 0, end - 1) + 1 : end].strip(blank):
                filled = len(text[:end].rstrip(blank))
                end = text.index(b"\n", filled) + 1 if filled else 0
            if end:
                yield Block(text[:end], line, block.fraction), regular
            rest, line = text[end:], line + count_lines(memoryview(text)[:end])
            if len(rest) > MAX_ROW_BYTES and rest.strip(blank):
                raise too_long(self.name, line)
        if rest.strip(blank):
            raise self._open_quote(line + count_lines(rest) - count_lines(rest.lstrip(blank)))

    def _last_row_end(self, text: bytes, line: int) -> tuple[int, bool]:
        if b'"' not in text:
            return len(text), True
        delimiter = self.layout.delimiter.encode()
        if len(delimiter) == 1 and delimiter != b" ":
            content = np.frombuffer(text, np.uint8)
            quotes = np.flatnonzero(content == QUOTE)
            is_edge = np.zeros(256, bool)
            is_edge[[QUOTE, NEWLINE, delimiter[0]]] = True
            if is_edge[content[quotes[::2] - 1]].all() and is_edge[content[quotes[1::2] + 1]].all():
                if len(quotes) % 2 == 0:
                    return len(text), True
                ends = np.flatnonzero(content == NEWLINE)
                return int(ends[np.searchsorted(quotes, ends) % 2 == 0].max(initial=-1)) + 1, True
        try:
            for _ in records(text.decode(), self.layout.delimiter, line):
                pass
        except OpenQuoteError as error:
            if not error.may_close_later:
                raise self._open_quote(error.line) from None
            return len(text) - len(text.split(b"\n", error.line - line)[-1]), False
        return len(text), False

    def _open_quote(self, line: int) -> InputError:
        return InputError(f"{self.name}, line {line}: a quote is opened and never closed. Is the file cut off?")

    def _parse(self, block: Block, regular: bool, places: list[int]) -> Chunk:
        table = None
        if len(self.names) == 1 and b'"' not in block.text:  # here a blank line is a missing value
            block = block._replace(text=re.sub(rb"(?m)^[ \t]*\n", b'""\n', block.text))
        if regular:
            with suppress(pa.ArrowInvalid):
                table = self._parse_with_arrow(block.text, places)
        if table is None:
            rows = [self._checked(row) for row in self._records(block)]
            columns = [pa.array([row[place] or None for row in rows], pa.string()) for place in places]
            table = pa.table(columns, names=list(map(str, places)))
        table = table.rename_columns([self.names[place] for place in places])

        def place(row: int) -> str:
            return f"{self.name}, line {next(islice(self._records(block), row, None)).line}"

        return Chunk(table, place, self.layout.decimal, self.request.dialect.missing, self.name)

    def _parse_with_arrow(self, text: bytes, places: list[int]) -> pa.Table:
        delimiter = self.layout.delimiter.encode()
        if delimiter == b" ":
            text, delimiter = b"\n".join(map(UNIT_SEPARATOR.join, map(bytes.split, text.split(b"\n")))), UNIT_SEPARATOR
        elif len(delimiter) > 1:
            text, delimiter = text.replace(delimiter, UNIT_SEPARATOR), UNIT_SEPARATOR
        keys = list(map(str, places))
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(len(self.names))))
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter.decode(), newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                include_columns=keys,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _records(self, block: Block) -> Iterator[Record]:
        return records(block.text.decode(), self.layout.delimiter, block.line)

    def _checked(self, row: Record) -> list[str]:
        cells, width = row.cells, len(self.names)
        if len(cells) == width:
            return cells
        if not "".join(cells).strip():
            return [""] * width
        if all(re.fullmatch(r"Unnamed: \d+", name) for name in self.names[len(cells) :]) and len(cells) < width:
            return cells + [""] * (width - len(cells))
        hint = "Is the file cut off?" if len(cells) < width else "A cell that holds the delimiter needs quotes."
        raise InputError(
            f"{self.name}, line {row.line}: {len(cells)} cell{'s' * (len(cells) > 1)} where there are {width} columns. "
            f"{hint} If {self.layout.delimiter!r} is not the delimiter, set data.delimiter."
        )
