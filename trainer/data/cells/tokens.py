"""The one spelling of a category that is looked up or hashed, so that every format gives the same index."""

import re
import unicodedata
from collections.abc import Iterable

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
# Texts that `canonical` may change. The rest, nearly all, never pass through Python.
RESPELT = r"^-?[0-9]+\.0+$|^(?i:true|false)$|[^\x00-\x7f]"


def canonical(text: str) -> str:
    """For trimmed text: 3.0 is 3, True is true, and accents are composed."""
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return lowered if (lowered := text.lower()) in ("true", "false") else text


def canonical_list(texts: pa.Array) -> list[str]:
    tokens = texts.to_numpy(zero_copy_only=False).tolist()
    for place in np.flatnonzero(pc.match_substring_regex(texts, RESPELT).to_numpy(zero_copy_only=False)).tolist():
        tokens[place] = canonical(tokens[place])
    return tokens


def as_text(values: pa.Array) -> pa.Array:
    """Typed values as a CSV file would have them, with an empty text for a missing one."""
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        wholes = values.cast(pa.int64(), safe=False).cast(pa.string())
        values = pc.if_else(pc.is_nan(values), "", pc.if_else(is_whole, wholes, values.cast(pa.string())))
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")


def murmur(tokens: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(mmh3.mmh3_32_uintdigest, map(str.encode, tokens)), np.uint32)


def hash_one(token: str) -> int:
    """MurmurHash3 (x86, 32 bits, seed 0) of the token's UTF-8, unsigned."""
    return mmh3.mmh3_32_uintdigest(token.encode())
