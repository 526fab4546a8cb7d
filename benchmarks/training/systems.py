"""The systems that are compared, and the command that runs each."""

import sys
from dataclasses import dataclass
from importlib.util import find_spec

from benchmarks.training.job import CONFIG, Job

OURS = "shardgrad"


@dataclass(frozen=True)
class Peer:
    entry: str  # module:function, under `peers`
    needs: tuple[str, ...]  # importable packages


PEERS = {
    "ddp": Peer("ddp:run", ("torch",)),
    "ray-train": Peer("ray_train:run", ("torch", "ray", "pandas", "fsspec", "tensorboardX")),
    "torch": Peer("pytorch:run", ("torch",)),
    "jax": Peer("jax_jit:run", ("jax",)),
    "jax-scan": Peer("jax_jit:run_scanned", ("jax",)),
}
SYSTEMS = (OURS, *PEERS)
WIDE_SYSTEMS = (OURS, "ddp", "torch")


def missing(system: str) -> list[str]:
    return [] if system == OURS else [package for package in PEERS[system].needs if not find_spec(package)]


def command(system: str, job: Job) -> list[str]:
    if system == OURS:
        config = str(job.data / CONFIG)
        return [sys.executable, "-m", "trainer", "train", config, f"output={job.output}", *job.overrides]
    return peer_command(PEERS[system].entry, job)


def peer_command(entry: str, job: Job) -> list[str]:
    return [sys.executable, "-m", "benchmarks.training.peers", entry, job.to_json()]
