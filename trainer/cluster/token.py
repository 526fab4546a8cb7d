"""The user's Ray token, found where Ray looks for it."""

import os
import secrets
from pathlib import Path

from trainer.errors import InputError

HELP = "Set RAY_AUTH_TOKEN to the cluster's token, or save it as ~/.ray/auth_token."


def read() -> str | None:
    text = os.environ.get("RAY_AUTH_TOKEN")
    try:
        text = text or (_path().read_text(encoding="utf-8-sig", errors="replace") if _path().exists() else "")
    except OSError as error:
        raise InputError(f"Cannot read Ray's token from {_path()}: {error.strerror}.") from None
    text = text.strip()
    if not (text.isascii() and text.isprintable()):
        raise InputError(f"Ray's token should be one line of plain text. {HELP}")
    return text or None


def read_or_create() -> str:
    if not (text := read()):
        text = secrets.token_hex(32)
        _path().parent.mkdir(parents=True, exist_ok=True)
        _path().touch(0o600)
        _path().write_text(text)
    return text


def _path() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
