"""Which encoding a user's text file is in."""

import charset_normalizer

# Short texts do not tell the single-byte code pages apart, so only the commonest is a candidate.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def encoding_of(content: bytes) -> str | None:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    return None if match is None else match.encoding
