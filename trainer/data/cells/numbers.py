"""Numbers as people write them: 1234.5, 1.234,5, 1 234, $1,234.50, 12%, (5) and 5- for -5."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MISSING_WORDS = [
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "\\n",
    "?",
    "-",
    "--",
    ".",
    "\u2014",
]
UNCLEAR = 'leaves the decimal mark in doubt. Set data.decimal to "." or ",", and use only that.'

_SPACES = "[ '\u00a0\u202f\u2009\u2019]"
_CURRENCY = "[$€£¥₹]"
# The digits of a number whose decimal mark is a point, and of one whose mark is a comma. Many fit both.
_DIGITS = {
    mark: rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{_SPACES})\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}})"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_SIGN = "[-+\u2212]"
_WRITTEN = {
    mark: rf"^(?:(?:{_SIGN}?(?:{_CURRENCY} ?)?|{_CURRENCY} ?-){digits}(?:{_SPACES}?(?:%|{_CURRENCY}))?"
    rf"|\({_CURRENCY}?{digits}\)|{digits}-)$"
    for mark, digits in _DIGITS.items()
}
_POINT, _COMMA = (re.compile(_WRITTEN[mark], re.ASCII) for mark in ".,")


class Written(NamedTuple):
    """Texts read as numbers."""

    values: np.ndarray  # NaN for a missing value or a word
    is_word: np.ndarray
    is_unclear: np.ndarray  # the decimal mark is in doubt
    mark: str | None  # the decimal mark that the texts themselves show
    shows_mark: np.ndarray


def is_missing_word(text: str) -> bool:
    return text.strip().lower() in MISSING_WORDS


def looks_like_number(text: str) -> bool:
    return bool(_POINT.match(text.strip()) or _COMMA.match(text.strip()))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the texts that can be read in only one way have."""
    marked = islice((text.strip() for text in texts if len(text) < 40 and ("," in text or "." in text)), 300)
    lead = sum(bool(_POINT.match(text)) - bool(_COMMA.match(text)) for text in marked)
    return "." if lead > 0 else "," if lead < 0 else None


def cast(texts: pa.Array) -> np.ndarray | None:
    """The quick way, if all are plain numbers."""
    try:
        texts[:16].cast(pa.float64())  # Arrow does not stop at the first failure
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse(texts: pa.Array, decimal: str | None) -> Written:
    """`1,234` and `1.234` are read as the other texts suggest, else by `decimal`. Texts are trimmed and not null."""
    values = np.full(len(texts), np.nan)
    point = matches(texts, _WRITTEN["."])
    has_comma = matches(texts, ",")
    is_plain = decimal != "," and point.all() and not has_comma.any()
    comma = np.zeros_like(point) if is_plain else matches(texts, _WRITTEN[","])
    only_point, only_comma = point & ~comma, comma & ~point
    is_unclear = np.zeros(len(texts), bool)
    if only_point.any() and only_comma.any():
        mark = decimal or "."
        is_unclear = only_comma if only_comma.sum() <= only_point.sum() else only_point
    else:
        mark = "." if only_point.any() else "," if only_comma.any() else decimal or "."
        if not (decimal or only_point.any() or only_comma.any()):
            is_unclear = point & has_comma
    by_comma = only_comma | (comma & (mark == ","))
    for own, chosen in ((".", point & ~by_comma), (",", by_comma)):
        if chosen.any():
            values[chosen] = _read(texts.filter(chosen), own)

    is_word = ~(point | comma)
    if is_word.any():
        short = np.flatnonzero(is_word & (pc.binary_length(texts).to_numpy() <= 4))
        lowered = pc.ascii_lower(texts.take(short))
        is_word[short] = ~pc.is_in(lowered, pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)
    shows_mark = only_comma if mark == "," else only_point & matches(texts, r"\.")
    return Written(values, is_word, is_unclear, mark if shows_mark.any() else None, shows_mark)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _read(texts: pa.Array, mark: str) -> np.ndarray:
    if mark == "." and (values := cast(texts)) is not None:
        return values
    digits = pc.replace_substring_regex(texts, "^[(\u2212](.*)|^(.*)-$", r"-\1\2")
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^-\deE{mark}]", ""), mark, ".")
    return digits.cast(pa.float64()).to_numpy() / np.where(matches(texts, "%"), 100, 1)
