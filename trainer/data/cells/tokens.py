"""The one spelling of a category that is looked up or hashed, so that every format gives the same index."""

import re

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.config.data import clean_name

hash_bytes = mmh3.mmh3_32_uintdigest  # MurmurHash3 (x86, 32 bits, seed 0), unsigned; tokens are hashed as UTF-8

WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
# Texts that `canonical` may change. The rest, nearly all, never pass through Python.
RESPELT = r"^-?[0-9]+\.0+$|^(?i:true|false)$|[^\x00-\x7f]"


def canonical(text: str) -> str:
    """For trimmed text: 3.0 is 3, True is true, accents are composed and a no-break space is a space."""
    if not text.isascii():
        return clean_name(text)
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return lowered if (lowered := text.lower()) in ("true", "false") else text


def canonical_all(texts: pa.Array) -> pa.Array:
    content = _bytes(texts)
    # A look at the bytes, where any of these would show a need, is far quicker than the pattern.
    if not ((content > 127) | (content == ord(".")) | (content | 32 == ord("s")) | (content | 32 == ord("u"))).any():
        return texts
    if not (respelt := pc.match_substring_regex(texts, RESPELT)).true_count:
        return texts
    return pc.replace_with_mask(
        texts, respelt, pa.array(map(canonical, texts.filter(respelt).to_pylist()), pa.string())
    )


def as_text(values: pa.Array) -> pa.Array:
    """Typed values as a CSV file would have them, with an empty text for a missing one."""
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        wholes = values.cast(pa.int64(), safe=False).cast(pa.string())
        values = pc.if_else(pc.is_nan(values), "", pc.if_else(is_whole, wholes, values.cast(pa.string())))
    texts = values if values.type == pa.string() else values.cast(pa.string())
    if ((_bytes(texts) - 33) > 94).any():  # anything but visible ASCII
        texts = pc.utf8_trim_whitespace(texts)
    return texts.fill_null("") if texts.null_count else texts


def _bytes(texts: pa.Array) -> np.ndarray:
    _, offsets, content = texts.buffers()
    if not len(texts):
        return np.empty(0, np.uint8)
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return np.frombuffer(content or b"", np.uint8)[start:end]


def murmur(tokens: pa.Array) -> np.ndarray:
    return np.fromiter(map(hash_bytes, tokens.view(pa.binary()).to_numpy(zero_copy_only=False)), np.uint32, len(tokens))
