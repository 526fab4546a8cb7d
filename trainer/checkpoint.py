"""Checkpoints: the shards' state in pieces that name no shard, so that any number of workers can take it up.

Each is a folder of safetensors files and a manifest with their checksums. The manifest comes last, so a
checkpoint that has one is whole.
"""

import contextlib
import dataclasses
import json
import os
import re
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy
from pyarrow import fs

from trainer.config import CheckpointConfig
from trainer.data.read.files import s3_files
from trainer.errors import InputError
from trainer.events import Note, Observer
from trainer.member import Span
from trainer.team import Pieces

FORMAT = 1
MANIFEST, TAKEN = "manifest.json", "taken"
NAME = re.compile(r"(\d+)-step-\d+")
PIECES_IN_FLIGHT = 32  # between the shards and the disk. Training stalls only when that many wait


@dataclass
class Progress:
    """The controller's own state."""

    step: int = 0
    seconds: float = 0.0
    restarts: int = 0
    max_staleness: int = 0
    best_loss: float | None = None  # on the validation rows
    best_step: int | None = None
    worse: int = 0  # evaluations since then
    epoch_sums: list[float] = field(default_factory=lambda: [0.0, 0.0])  # of weighted losses, and of weights


class Checkpoint(NamedTuple):
    path: str
    progress: Progress
    fingerprint: str  # of the training rows
    parts: dict[str, int]


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


class Checkpoints:
    """Those of one run. They are written by a thread, while training goes on."""

    def __init__(self, folder: Path, config: CheckpointConfig, observe: Observer):
        self.keep, self.observe = config.keep, observe
        self.files: fs.FileSystem = fs.LocalFileSystem()
        self.root = str(folder / "checkpoints")
        if config.storage:
            try:
                self.root = config.storage.removeprefix("s3://").rstrip("/")
                self.files = s3_files(self.root.split("/")[0])
                self.files.create_dir(self.root)  # so that a wrong bucket or a missing right shows now
            except (OSError, ValueError) as error:
                raise InputError(f"checkpoint.storage: cannot reach {config.storage} ({error}).") from None
        self._damaged: set[str] = set()
        self._writer = ThreadPoolExecutor(1, "shardgrad-checkpoint")
        self._room = threading.Semaphore(PIECES_IN_FLIGHT)

    def close(self) -> None:
        self._writer.shutdown()

    def take(self) -> None:
        """For a new run. Two that shared a prefix would delete and restore each other's checkpoints."""
        if not isinstance(self.files, fs.LocalFileSystem):
            if self.files.get_file_info(f"{self.root}/{TAKEN}").is_file or self._names():
                raise InputError(f"checkpoint.storage: s3://{self.root} is another run's. Name a new prefix.")
            self._write(f"{self.root}/{TAKEN}", b"")

    def _names(self) -> list[str]:
        """Newest first, whole or not."""
        found = self.files.get_file_info(fs.FileSelector(self.root, allow_not_found=True))
        return sorted((x.base_name for x in found if NAME.fullmatch(x.base_name)), key=_serial, reverse=True)

    def _finished(self) -> list[str]:
        return [name for name in self._names() if self.files.get_file_info(f"{self.root}/{name}/{MANIFEST}").is_file]

    def latest(self) -> Checkpoint | None:
        """The newest that is whole and undamaged, once all that were begun are written."""
        self._writer.submit(int).result()
        names = self._finished()
        for name in names:
            try:
                return self._verified(f"{self.root}/{name}")
            except InputError:
                raise
            except (OSError, ValueError, KeyError, TypeError) as error:
                self._damaged.add(name)
                self.observe(Note(f"The checkpoint {name} is damaged ({error}), so the one before it is used."))
        if names:
            raise InputError(f"Every checkpoint in {self.root} is damaged. Remove them to start again from step 0.")
        return None

    def _verified(self, path: str) -> Checkpoint:
        manifest = json.loads(self._read(f"{path}/{MANIFEST}"))
        if manifest.pop("checksum") != _checksum(manifest):
            raise ValueError("its manifest has a wrong checksum")
        if manifest["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer shardgrad. Upgrade to resume it.")
        for name, checksum in manifest["parts"].items():
            if zlib.crc32(self._read(f"{path}/{name}")) != checksum:
                raise ValueError(f"{name} has a wrong checksum")
        return Checkpoint(path, Progress(**manifest["progress"]), manifest["fingerprint"], manifest["parts"])

    def pieces(self, checkpoint: Checkpoint, names: Sequence[str]) -> Iterator[Pieces]:
        for part in checkpoint.parts:
            pieces = {}
            for key, values in safetensors.numpy.load(self._read(f"{checkpoint.path}/{part}")).items():
                kind, start, name = key.split(":", 2)
                pieces[Span(kind, names.index(name), range(int(start), int(start) + len(values)))] = values
            yield pieces

    def save(self, state: Iterable[Pieces], names: Sequence[str], progress: Progress, fingerprint: str) -> Future[int]:
        """Returns once `state` is read. The future has the step, or the OSError that kept it from being saved."""
        manifest = {"format": FORMAT, "progress": dataclasses.asdict(progress), "fingerprint": fingerprint}
        path, parts = self._writer.submit(self._begin, progress.step), {}
        for i, pieces in enumerate(state):
            self._room.acquire()
            arrays = {f"{x.kind}:{x.elements.start}:{names[x.parameter]}": values for x, values in pieces.items()}
            name = f"part-{i:05}.safetensors"
            parts[name] = self._writer.submit(self._write_part, path, name, arrays)
            parts[name].add_done_callback(lambda _: self._room.release())
        return self._writer.submit(self._commit, path, manifest, parts)

    def _begin(self, step: int) -> str:
        path = f"{self.root}/{max(map(_serial, self._names()), default=0) + 1:06}-step-{step}"
        self.files.create_dir(path)
        return path

    def _write_part(self, path: Future[str], name: str, arrays: dict[str, Any]) -> int:
        content = safetensors.numpy.save(arrays)
        self._write(f"{path.result()}/{name}", content)
        return zlib.crc32(content)

    def _commit(self, path: Future[str], manifest: dict[str, Any], parts: dict[str, Future[int]]) -> int:
        try:
            manifest["parts"] = {name: part.result() for name, part in parts.items()}
            draft = f"{path.result()}/{MANIFEST}.partial"
            self._write(draft, json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=2).encode())
            self.files.move(draft, f"{path.result()}/{MANIFEST}")
            for folder in (path.result(), self.root):
                self._sync(folder)
        finally:
            with contextlib.suppress(OSError):
                kept = [name for name in self._finished() if name not in self._damaged][: self.keep]
                for name in set(self._names()).difference(kept):
                    self.files.delete_dir(f"{self.root}/{name}")
        return manifest["progress"]["step"]

    def _read(self, path: str) -> bytes:
        with self.files.open_input_stream(path) as file:
            return file.read()

    def _write(self, path: str, content: bytes) -> None:
        with self.files.open_output_stream(path) as file:
            file.write(content)
        self._sync(path)

    def _sync(self, path: str) -> None:
        if isinstance(self.files, fs.LocalFileSystem):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _serial(name: str) -> int:
    return int(name.partition("-")[0])
