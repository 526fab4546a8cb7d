"""One run of one system, and the files through which it talks to the benchmark.

Peers report through the same two files as shardgrad does, so that one piece of code measures them all.
"""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from benchmarks.training.workloads import Workload

VALIDATION = "validation"  # a folder beside the training rows
CONFIG = "config.yaml"
STATUS = "status.json"
SUMMARY = "summary.json"


@dataclass(frozen=True)
class Job:
    workload: Workload
    data: Path  # the folder with its rows
    output: Path  # a folder for the system to make
    seconds: float = 3  # how long a peer is timed
    target_loss: float | None = None  # or the validation loss that it trains to, within the workload's epochs
    overrides: tuple[str, ...] = ()  # of shardgrad's config

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        job = cls(**(fields := json.loads(text)))
        return replace(job, workload=Workload(**fields["workload"]), data=Path(job.data), output=Path(job.output))


class Arrays(NamedTuple):
    """Rows as the peers get them, with nothing left to parse, scale or hash."""

    numbers: np.ndarray
    ids: np.ndarray  # rows of the embedding table
    target: np.ndarray

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for name, array in self._asdict().items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path, rank: int = 0, workers: int = 1) -> Self:
        """One worker's share, in its own memory."""
        files = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in cls._fields)
        return cls(*(np.array(np.array_split(file, workers)[rank]) for file in files))
