"""A bounded folder of encoded data sets, shared by concurrent runs.

A run holds a shared lock on its entry's folder, and eviction needs the exclusive one. The kernel drops the locks of a
process that dies, so nothing goes stale. An entry is whole once its manifest exists.
"""

import fcntl
import json
import os
import re
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from trainer.errors import InputError

DEFAULT_GIGABYTES = 20
MANIFEST = "manifest.json"
ENTRY_NAME = re.compile(r"rows-[0-9a-f]{32}")


def cache_folder() -> Path:
    chosen = os.environ.get("SHARDGRAD_CACHE")
    return (Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("shardgrad")) / "data"


class Entry:
    """A folder in the cache, safe from eviction while this object lives. One with no key is then removed."""

    def __init__(self, key: str | None) -> None:
        self.folder = cache_folder() / f"rows-{key or os.urandom(16).hex()}"
        self._reusable = key is not None
        try:
            descriptor = _hold(self.folder)
        except OSError as error:
            raise InputError(
                f"Cannot use the cache {self.folder.parent}: {error.strerror}. Set SHARDGRAD_CACHE to another folder."
            ) from None
        weakref.finalize(self, _release, self.folder, descriptor, os.getpid())

    def manifest(self, build: Callable[[Path], Any]) -> Any:
        """What `build` returned when it filled the folder, now or in an earlier run."""
        with (self.folder / "build.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.utime(self.folder)
            if (manifest := self._whole_manifest()) is None:
                (self.folder / MANIFEST).unlink(missing_ok=True)
                evict()
                for leftover in self.folder.glob("*/"):
                    shutil.rmtree(leftover)
                manifest = build(self.folder)
                if self._reusable:
                    (self.folder / MANIFEST).write_text(json.dumps({"sizes": _sizes(self.folder), "built": manifest}))
                evict()
        return manifest

    def _whole_manifest(self) -> Any:
        with suppress(FileNotFoundError, ValueError):
            saved = json.loads((self.folder / MANIFEST).read_text())
            if saved["sizes"] == _sizes(self.folder):
                return saved["built"]
        return None


def evict() -> None:
    """Removes what failed runs left, then the least recently used entries until the rest fit the limit."""
    entries = []
    for folder in cache_folder().iterdir():
        with suppress(FileNotFoundError):
            if ENTRY_NAME.fullmatch(folder.name):
                entries.append(((folder / MANIFEST).exists(), folder.stat().st_mtime, folder, _sizes(folder)))
    excess = sum(sum(sizes.values()) for *_, sizes in entries) - _limit()
    for whole, _, folder, sizes in sorted(entries):
        if (excess > 0 or not whole) and _remove_if_unused(folder):
            excess -= sum(sizes.values())


def _limit() -> float:
    try:
        return float(os.environ.get("SHARDGRAD_CACHE_GB") or DEFAULT_GIGABYTES) * 1e9
    except ValueError:
        raise InputError("SHARDGRAD_CACHE_GB should be a number of gigabytes, such as 20.") from None


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {str(file.relative_to(folder)): file.stat().st_size for file in files}


def _lock(folder: Path, mode: int) -> int | None:
    """None if the lock is taken, or if the folder was removed before the lock was granted."""
    descriptor = None
    with suppress(FileNotFoundError, BlockingIOError):
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, mode)
        if os.path.samestat(os.fstat(descriptor), folder.stat()):
            return descriptor
    if descriptor is not None:
        os.close(descriptor)
    return None


def _hold(folder: Path) -> int:
    folder.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        if (descriptor := _lock(folder, fcntl.LOCK_SH)) is not None:
            return descriptor


def _release(folder: Path, descriptor: int, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner and not (folder / MANIFEST).exists():
        _remove_if_unused(folder)


def _remove_if_unused(folder: Path) -> bool:
    with suppress(PermissionError):  # another user's entry
        if (descriptor := _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)) is not None:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)
            return True
    return False
