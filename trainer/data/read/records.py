"""Delimited text, cell by cell. Arrow parses regular blocks; this reads the rest and knows each row's line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

QUOTED = r'"((?:[^"]++|"")*+)'
OPEN_TO_THE_END = re.compile(QUOTED + r"\Z")


class Record(NamedTuple):
    line: int
    cells: list[str]


class OpenQuoteError(Exception):
    def __init__(self, line: int, may_close_later: bool) -> None:
        self.line, self.may_close_later = line, may_close_later


def records(text: str, delimiter: str, line: int = 1, strict: bool = True) -> Iterator[Record]:
    """The rows of `text`, which ends with a newline. A space as the delimiter stands for any run of blanks."""
    blanks = r"[ ]*+" if delimiter == "\t" else r"[ \t]*+"
    gap = r"[ \t]++" if delimiter == " " else re.escape(delimiter)
    after = "" if delimiter == " " else blanks
    ending = blanks + r"\n" if delimiter == " " else r"\n"
    cell = re.compile(rf'{blanks}(?:{QUOTED}"{after}|((?:(?!{gap})[^\n])*+))(?:({ending})|{gap})')
    start = 0
    while start < len(text):
        end = text.index("\n", start) + 1
        raw = text[start : end - 1]
        if '"' not in raw:
            if raw.strip() or (delimiter == "\t" and delimiter in raw):
                yield Record(line, raw.split(None if delimiter == " " else delimiter))
            start, line = end, line + 1
            continue
        cells, end, ended = [], start, None
        while not ended and (match := cell.match(text, end)):
            quoted, plain, ended = match.groups()
            if strict and plain and plain.startswith('"'):
                may_close_later = bool(OPEN_TO_THE_END.match(text, match.start(2)))
                # Tab-separated files often hold text that was never quoted or escaped.
                if may_close_later or (plain.count('"') == 1 and delimiter != "\t"):
                    raise OpenQuoteError(line, may_close_later)
            cells.append(plain if quoted is None else quoted.replace('""', '"'))
            end = match.end()
        yield Record(line, cells)
        start, line = end, line + text.count("\n", start, end)
