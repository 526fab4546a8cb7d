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


def missing(system: str) -> list[str]:
    return [] if system == OURS else [package for package in PEERS[system].needs if not find_spec(package)]


def command(system: str, job: Job) -> list[str]:
    if system == OURS:
        return [sys.executable, "-m", "trainer", "train", str(job.data / CONFIG), f"output={job.output}"]
    arguments = [PEERS[system].entry, job.workload.name, job.data, job.output, job.seconds]
    return [sys.executable, "-m", "benchmarks.training.peers", *map(str, arguments)]
