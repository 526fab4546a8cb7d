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
from trainer.data.read.chunk import Chunk, Notes, Piece, Request
from trainer.data.read.files import File
from trainer.data.read.layout import find_layout
from trainer.data.read.lines import Block, blocks, count_lines, too_long
from trainer.data.read.records import OpenQuoteError, Record, records
from trainer.errors import InputError

QUOTE, NEWLINE = b'"\n'
UNIT_SEPARATOR = b"\x1f"
TOTAL = re.compile(rb"(?i)(?:^|[,;\t|])[\" ]*((?:grand )?totals?|sum):?[\" ]*[,;\t|]")


class DelimitedReader:
    def __init__(self, file: File, request: Request, head: str) -> None:
        self.file, self.request, self.name = file, request, file.name
        self.layout = find_layout(head, request, file.name)
        self.names = self.layout.names
        self.notes: Notes = {}
        if count := self.layout.passed_over:
            self.notes["title"] = f"passed over {count} line{'s' * (count > 1)} above the table."

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        wanted = set(self.names if columns is None else columns)
        places = [place for place, name in enumerate(self.names) if name in wanted] or [0]
        for block, regular in self._whole_rows():
            yield partial(self._parse, block, regular, places), block.fraction

    def _whole_rows(self) -> Iterator[tuple[Block, bool]]:
        """Blocks that end outside quotes, and whether their quotes are as the standard has them."""
        rest, line, ends_in_total = b"", self.layout.first_line, False
        blank = b" \t\n" + self.layout.delimiter.encode()
        for block in blocks(self.file, self.request, self.notes):
            above = max(0, self.layout.first_line - block.line)
            text = rest + (b"".join(block.text.split(b"\n", above)[above:]) if above else block.text)
            text = self._without_headers(text)
            end, regular = self._last_row_end(text, line)
            # A spreadsheet may end with totals and unused cells, so such rows are held back until others follow.
            end = _before_blank_rows(text, end, blank)
            if ends_in_total := not self.request.remembered and _is_total(text, end):
                end = _before_blank_rows(text, _last_line(text, end), blank)
            if end:
                yield Block(text[:end], line, block.fraction), regular
            rest, line = text[end:], line + count_lines(memoryview(text)[:end])
            if len(rest) > MAX_ROW_BYTES and rest.strip(blank):
                raise too_long(self.name, line)
        line += count_lines(rest) - count_lines(rest.lstrip(blank))
        if ends_in_total and not count_lines(rest.strip(blank)):
            self.notes["total"] = f"passed over line {line}, which is a row of totals."
        elif rest.strip(blank):
            raise self._open_quote(line + ends_in_total)

    def _without_headers(self, text: bytes) -> bytes:
        """Files that were joined end to end repeat their header. A blank line in its place keeps the numbering."""
        if (header := self.layout.header.encode()) and header in text:
            text, count = re.subn(rb"(?m)^%b$" % re.escape(header), b"", text)
            if count:
                self.notes["header"] = "passed over lines that repeat the header."
        return text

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


def _last_line(text: bytes, end: int) -> int:
    return text.rfind(b"\n", 0, max(end - 1, 0)) + 1


def _before_blank_rows(text: bytes, end: int, blank: bytes) -> int:
    if text[_last_line(text, end) : end].strip(blank):
        return end
    filled = len(text[:end].rstrip(blank))
    return text.index(b"\n", filled) + 1 if filled else 0


def _is_total(text: bytes, end: int) -> bool:
    """Whether the row before `end` has a cell such as `Total`, which is no category of the rows above it."""
    start = _last_line(text, end)
    row = text[start:end]
    word = TOTAL.search(row)
    return word is not None and row.count(b'"') % 2 == 0 and text.find(word[1], 0, start) < 0
