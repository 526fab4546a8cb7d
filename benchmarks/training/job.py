"""One run of one system, and the files through which it talks to the benchmark.

Peers report through the same two files as shardgrad does, so that one piece of code measures them all.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from benchmarks.training.workloads import Workload

CONFIG = "config.yaml"
STATUS = "status.json"
SUMMARY = "summary.json"


@dataclass(frozen=True)
class Job:
    workload: Workload
    data: Path  # the folder with its rows
    output: Path  # a folder for the system to make
    seconds: float  # how long a peer is timed


class Arrays(NamedTuple):
    """Rows as the peers get them, with nothing left to parse, scale or hash."""

    numbers: np.ndarray
    ids: np.ndarray  # rows of the embedding table
    target: np.ndarray

    def save(self, folder: Path) -> None:
        for name, array in self._asdict().items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path, rank: int = 0, workers: int = 1) -> Self:
        """One worker's share, in its own memory."""
        files = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in cls._fields)
        return cls(*(np.array(np.array_split(file, workers)[rank]) for file in files))
