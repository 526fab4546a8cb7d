"""How a delimited file is written: its delimiter, its header, where its rows start and its decimal mark."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from trainer.config.data import clean_name
from trainer.data.cells.numbers import UNCLEAR, decimal_mark, is_missing_word, looks_like_number
from trainer.data.read.chunk import Request, clean_names
from trainer.data.read.records import Record, records
from trainer.errors import InputError

DELIMITERS = [",", "\t", ";", "|", "::", " "]
HEADER_WITHIN = 100  # rows of title and notes
ROWS_SEEN = 300
WORD = re.compile(r"[^\W\d]{4}")
GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
HEADER_PREFIX = re.compile(r"#|\w+:")  # as in `# x y` or `Data: x y`


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    first_line: int  # of the rows
    passed_over: int  # lines with text above the table
    decimal: str | None
    header: str  # its line, if no row of data could be the same


def find_layout(text: str, request: Request, origin: str) -> Layout:
    dialect = request.dialect
    skipped = 0 if request.remembered and not dialect.columns else dialect.skip_rows or 0
    lines, header_line = text.split("\n"), ""
    text = "\n".join(lines[skipped:])
    delimiters = [dialect.delimiter] if dialect.delimiter else []
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's hint
        delimiters, text, skipped = [stated[1]], text[stated.end() :], skipped + 1
    elif request.remembered or not delimiters:
        delimiters += DELIMITERS
    readings = {
        delimiter: list(islice(records(text, delimiter, skipped + 1, strict=False), ROWS_SEEN))
        for delimiter in delimiters
        if delimiter in text or delimiter == delimiters[0]
    }
    if not any(_filled(row) for row in readings[delimiters[0]]):
        raise InputError(f"{origin} is empty.")

    headers = {delimiter: _best_header(rows, request, delimiter) for delimiter, rows in readings.items()}
    delimiter = max(headers, key=lambda delimiter: headers[delimiter][0])
    (matches, *_), place, names = headers[delimiter]
    if dialect.columns and matches <= len(request.expected) / 2:
        delimiter, place, names = _without_header(readings, request, origin)
        rows, titles = readings[delimiter][place:], readings[delimiter][:place]
        if _is_header(rows):
            rows = rows[1:]
        first_line = rows[0].line
    else:
        header, *rows = readings[delimiter][place:]
        titles = readings[delimiter][:place]
        first_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
        if len(names) > 1 and first_line == header.line + 1 and any(map(WORD.search, names)):
            header_line = lines[header.line - 1]
        if rows and all(len(row.cells) == len(names) + 1 and not row.cells[-1].strip() for row in rows):
            names = [*names, ""]  # every row but the header ends with the delimiter

    shown = decimal_mark(cell for row in rows for cell in row.cells[:200])
    decimal = (shown or dialect.decimal) if request.remembered else (dialect.decimal or shown)
    if delimiter == ";" and not decimal and not request.remembered:
        _refuse_grouped_digits(rows, origin)
    passed_over = sum(map(bool, map(_filled, titles)))
    return Layout(delimiter, clean_names(names, origin), first_line, passed_over, decimal, header_line)


def _refuse_grouped_digits(rows: list[Record], origin: str) -> None:
    """Where spreadsheets write semicolons, 1.234 is most often over a thousand."""
    for row in rows:
        if cell := next(filter(GROUPED.fullmatch, map(str.strip, row.cells)), None):
            raise InputError(f"{origin}, line {row.line}: {cell!r} {UNCLEAR}")


def _filled(row: Record) -> int:
    return sum(map(bool, map(str.strip, row.cells)))


def _best_header(rows: list[Record], request: Request, delimiter: str) -> tuple[tuple[int, ...], int, list[str]]:
    """The row that names the most expected columns and is as wide as the rows below it: its score, place and cells."""
    expected = set(request.expected)
    widths = Counter(len(row.cells) for row in rows)
    widest = max((_filled(row) for row in rows[:HEADER_WITHIN:4]), default=0)
    best: tuple[tuple[int, ...], int, list[str]] = ((-1,), 0, [])
    for place, row in enumerate(rows[:HEADER_WITHIN]):
        widths[len(row.cells)] -= 1
        names = [cell.strip() if cell.isascii() else clean_name(cell) for cell in row.cells]
        if delimiter == " " and HEADER_PREFIX.fullmatch(names[0]) and widths[len(names) - 1] > widths[len(names)]:
            names = names[1:]
        if names and names[0] not in expected and names[0].lstrip("# ") in expected:
            names[0] = names[0].lstrip("# ")
        fits = 2 * (widths[len(names)] + widths[len(names) + 1]) >= len(rows) - place - 1
        is_full = 2 * _filled(row) > widest or delimiter == " "
        matches = len(expected.intersection(names))
        # With no name to go by, blanks inside cells would pass for delimiters.
        score = (matches, fits and len(names) > 1 and (matches > 0 or delimiter != " "), fits, is_full)
        if score > best[0] and _filled(row):
            best = (score, place, names)
            if score == (len(expected), True, True, True):
                break
    if delimiter == " " and best[0][1:3] != (True, True):
        return (0, False, False, False), best[1], best[2]
    return best


def _without_header(readings: dict[str, list[Record]], request: Request, origin: str) -> tuple[str, int, list[str]]:
    names = request.dialect.columns or []
    choices = [names]
    if request.target not in request.expected:
        choices.append([name for name in names if name != request.target])
    usual = {
        delimiter: Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        for delimiter, rows in readings.items()
        if rows
    }
    for choice in choices:
        for delimiter, width in usual.items():
            rows = readings[delimiter]
            padded = width > len(choice) and not any("".join(row.cells[len(choice) :]).strip() for row in rows)
            if width == len(choice) or padded:
                place = next(place for place, row in enumerate(rows) if not _is_title(row, width))
                return delimiter, place, choice + [""] * (width - len(choice))
    found = max((width for delimiter, width in usual.items() if delimiter != " "), default=usual.get(" "))
    raise InputError(
        f"{origin} has {found} cells in a row, but data.columns names {len(names)}. If the count is wrong, set "
        "data.delimiter."
    )


def _is_title(row: Record, width: int) -> bool:
    """Anything that might be a row of data is one, so that a damaged first row is reported and not dropped."""
    if not _filled(row) or (row.cells[0].startswith("#") and len(row.cells) != width):
        return True
    if any(map(looks_like_number, row.cells)):
        return False
    return 2 * len(row.cells) <= width or (width > 3 and _filled(row) == 1)


def _is_header(rows: list[Record]) -> bool:
    """Words above numbers are a header that `data.columns` replaces."""
    first, below = rows[0].cells, rows[1:20]
    if not below or any(looks_like_number(cell) or is_missing_word(cell) for cell in first):
        return False
    return any(all(map(looks_like_number, column)) for column in zip(*(row.cells for row in below), strict=False))
