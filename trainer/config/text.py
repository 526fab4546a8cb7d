"""Which encoding a user's text file is in."""

import charset_normalizer

# Short texts do not tell the single-byte code pages apart, so only the commonest is a candidate.
UNICODE = ["utf_8", "utf_16", "utf_32"]
LEGACY = "cp1252"


def encoding_of(content: bytes, legacy: str | None = None) -> str | None:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=[*UNICODE, legacy or LEGACY], threshold=1.0, preemptive_behaviour=False
    ).best()
    return None if match is None else match.encoding
