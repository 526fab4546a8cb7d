"""Files that a reader finds as they were or as they become, never in part."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A draft, which becomes `path` once the block has ended well. If `durable`, it is on the disk by then."""
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        draft.touch(exist_ok=False)
        mode = (path if path.exists() else draft).stat().st_mode & 0o777
        draft.chmod(0o600)
        yield draft
        if durable:
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as draft:
        draft.write_text(text, encoding="utf-8")
