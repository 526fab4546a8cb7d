"""A run folder belongs to one run, and to one process at a time."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from trainer.config import Config
from trainer.errors import InputError

CONFIG, LOCK = "config.yaml", ".lock"  # a folder holds a run once it has the first
BEFORE_CONFIG = {LOCK, "status.json", "history.jsonl", "timeline.jsonl", "encoder.json", "graph.safetensors"}


@contextlib.contextmanager
def new_folder(config: Config) -> Iterator[Path]:
    """Locked. A run that ends with nothing to resume leaves nothing, so the same command can be tried again."""
    folder, was_there = _make(config)
    if not (folder / LOCK).exists() and any(folder.iterdir()):
        raise InputError(f"{folder} exists, and is never overwritten. Change `output`.")
    with locked(folder):
        if any(path.name not in BEFORE_CONFIG and path.suffix != ".draft" for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty, and a run is never overwritten. Resume it, or change `output`.")
        _remove(folder, BEFORE_CONFIG - {LOCK})  # of a run that was killed that early
        try:
            yield folder
        except BaseException:
            if not (folder / CONFIG).exists():
                _remove(folder, BEFORE_CONFIG)
                if not was_there and not any(folder.iterdir()):
                    folder.rmdir()
            raise


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _make(config: Config) -> tuple[Path, bool]:
    """The folder, and whether it was there before."""
    stem = f"{re.sub(r'[^-_.A-Za-z0-9]+', '-', config.name)[:80]}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        folder = Path(config.output or Path("runs", stem + f"-{attempt}" * (attempt > 1))).absolute()
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder, False
        except OSError as error:
            raise InputError(f"Cannot make the run folder {folder}: {error.strerror}. Change `output`.") from None
        if config.output:
            break
    if not folder.is_dir():
        raise InputError(f"{folder} exists, and is never overwritten. Change `output`.")
    return folder, True


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
