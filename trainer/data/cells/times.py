"""Dates and times, as seconds since 1970 on the clock that they were written by: a time zone is not applied."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells.column import TICKS_PER_SECOND, Cells
from trainer.data.cells.numbers import MISSING_WORDS, matches

DAY_FIRST, MONTH_FIRST = "day first", "month first"
UNIX_UNITS = {"unix": 1.0, "unix_ms": 1e3}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
EPOCH = datetime(1970, 1, 1)
DAY = 86_400

_MONTH = rf"(?i:{'|'.join(MONTHS)})[a-zA-Z]*\.?"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?$"
)
YEAR_FIRST = r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK
YEAR_LAST = r"^(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)" + _CLOCK
NAMED_MONTH = [
    rf"^(?:[A-Z][a-z]+, )?(?P<day>\d\d?)[- ](?P<month>{_MONTH})[- ](?P<year>\d{{4}}|\d\d){_CLOCK}",
    rf"^(?:[A-Z][a-z]+, )?(?P<month>{_MONTH}) (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}}){_CLOCK}",
]
_ANY_DATE = [re.compile(pattern) for pattern in (YEAR_FIRST, YEAR_LAST, *NAMED_MONTH)]
SHORT_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d\d")  # more often a version or a time of day


def looks_like_time(text: str) -> bool:
    return any(pattern.match(text) for pattern in _ANY_DATE) and not SHORT_DOTTED.fullmatch(text)


def read(cells: Cells, form: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, NaN where missing or unreadable; and which are unreadable. ISO dates are read whatever `form` is."""
    array = cells.array
    if pa.types.is_timestamp(array.type):
        local = pc.local_timestamp(array) if array.type.tz else array
        ticks = local.cast(pa.int64()).to_numpy(zero_copy_only=False)
        seconds = ticks // TICKS_PER_SECOND[array.type.unit]
        return seconds.astype(np.float64), np.zeros(len(cells), bool)
    texts, codes = cells.distinct
    seconds = np.full(len(texts), np.nan)
    pending = ~pc.is_in(pc.ascii_lower(texts), pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)
    patterns = [YEAR_FIRST, *NAMED_MONTH, *[YEAR_LAST] * (form in (DAY_FIRST, MONTH_FIRST))]
    if form in UNIX_UNITS:
        seconds[codes] = np.floor(cells.parsed.values / UNIX_UNITS[form])
    elif form and "%" in form:
        seconds[pending] = [_strptime(text, form) for text in texts.filter(pending).to_pylist()]
    else:
        with suppress(pa.ArrowInvalid):
            seconds[pending] = texts.filter(pending).cast(pa.timestamp("s")).cast(pa.int64()).to_numpy()
    for pattern in patterns:
        pending &= np.isnan(seconds)
        if pending.any() and (found := pending & matches(texts, pattern)).any():
            swapped = pattern is YEAR_LAST and form == MONTH_FIRST
            seconds[found] = _assemble(pc.extract_regex(texts.filter(found), pattern), swapped)
    return seconds[codes], (pending & np.isnan(seconds))[codes]


def seconds(cells: Cells, form: str | None) -> np.ndarray:
    """Like `read`, but refuses what is unreadable. With no `form`, the cells must show whether days come first."""
    values, unread = read(cells, form)
    if unread.any() and form is None:
        readings = [values for values, unread in (read(cells, DAY_FIRST), read(cells, MONTH_FIRST)) if not unread.any()]
        if len(readings) == 2 and not np.array_equal(readings[0], readings[1], equal_nan=True):
            raise unclear_order(cells, unread.argmax())
        if readings:
            return readings[0]
    if unread.any():
        raise not_a_time(cells, unread.argmax(), form)
    return values


def unclear_order(cells: Cells, row: SupportsInt) -> Exception:
    return cells.error(
        row,
        "could have the day or the month first. Write dates as 2024-01-31, or train with "
        f"data.features: {{{cells.name!r}: {{type: datetime, format: {DAY_FIRST}}}}} (or {MONTH_FIRST}).",
    )


def not_a_time(cells: Cells, row: SupportsInt, form: str | None) -> Exception:
    return cells.error(
        row,
        f"is not a date{f' ({form})' if form else ''}. Correct it, list it in data.missing, or give the column's "
        "type and `format` in data.features.",
    )


def calendar_part(seconds: np.ndarray, part: str) -> np.ndarray:
    """The month (1 to 12), day (1 to 31), weekday (0 is Monday) or hour of finite times."""
    if part == "hour":
        return (seconds // 3600 % 24).astype(np.int64)
    days = (seconds // DAY).astype(np.int64)
    if part == "weekday":
        return (days + 3) % 7
    months = days.astype("M8[D]").astype("M8[M]")
    return months.astype(np.int64) % 12 + 1 if part == "month" else days - months.astype("M8[D]").astype(np.int64) + 1


def _strptime(text: str, form: str) -> float:
    try:
        return (datetime.strptime(text, form).replace(tzinfo=None) - EPOCH) // timedelta(seconds=1)
    except (ValueError, re.error):
        return np.nan


def _assemble(fields: pa.StructArray, swapped: bool) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        texts = fields.field(name)
        if name == "month" and not texts[0].as_py().isdigit():
            return pc.index_in(pc.ascii_lower(pc.utf8_slice_codeunits(texts, 0, 3)), pa.array(MONTHS)).to_numpy() + 1
        return pc.utf8_lpad(texts, 1, "0").cast(pa.float64()).to_numpy().astype(np.int64)

    year, month, day, hour, minute, second = map(number, ("year", "month", "day", "hour", "minute", "second"))
    if swapped:
        day, month = month, day
    year = year + np.select([year < 69, year < 100], [2000, 1900])
    hour = np.where(matches(fields.field("half"), "."), hour % 12 + 12 * matches(fields.field("half"), "[Pp]"), hour)
    first, following = (
        ((year - 1970) * 12 + month - back).astype("M8[M]").astype("M8[D]").astype(np.int64) for back in (1, 0)
    )
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first) & (hour <= 24) & (minute < 60)
    return np.where(valid, (first + day - 1) * DAY + hour * 3600 + minute * 60 + second, np.nan)
