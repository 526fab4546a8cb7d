"""Which encoding a user's text file is in."""

import math

import charset_normalizer

# Short texts do not tell the single-byte code pages apart, so only the commonest is a candidate.
UNICODE = ["utf_8", "utf_16", "utf_32"]
LEGACY = "cp1252"


def encoding_of(content: bytes, legacy: str | None = None) -> str | None:
    """Valid Unicode is taken however odd it looks: rare Chinese words would look tidier as Windows-1252."""
    match = _best(content, UNICODE, math.inf) or _best(content, [legacy or LEGACY], 1.0)
    return None if match is None else match.encoding


def _best(content: bytes, encodings: list[str], most_mess: float) -> charset_normalizer.CharsetMatch | None:
    return charset_normalizer.from_bytes(
        content, cp_isolation=encodings, threshold=most_mess, preemptive_behaviour=False
    ).best()
