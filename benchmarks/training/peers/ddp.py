"""PyTorch DistributedDataParallel over gloo, a process on each core."""

import os
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import distributed, multiprocessing, nn

from benchmarks.training.job import Job
from benchmarks.training.peers import loop
from benchmarks.training.peers.pytorch import TorchLearner
from benchmarks.training.workloads import CORES, Workload


class DistributedLearner(TorchLearner):
    workers = CORES

    def __init__(self, job: Job, wrap: Callable[[nn.Module], nn.Module]) -> None:
        self.rank = distributed.get_rank()
        super().__init__(job, wrap)

    def seconds_since(self, start: float) -> float:
        seconds = torch.tensor(super().seconds_since(start))
        distributed.all_reduce(seconds, distributed.ReduceOp.MAX)
        return seconds.item()


def options(workload: Workload) -> dict[str, bool]:
    """The quickest settings measured. A static graph helps small dense models and slows sparse ones."""
    return {"gradient_as_bucket_view": True, "static_graph": not workload.is_sparse}


def work(rank: int, job: Job, wrap: Callable[[nn.Module], nn.Module], meeting: str = "rendezvous") -> None:
    # Workers meet through a file, because PyTorch's TCP store listens on every interface.
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ.get("BENCHMARK_DEVICE", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", (job.output / meeting).as_uri(), rank=rank, world_size=CORES)
    loop.run(job, DistributedLearner(job, wrap))
    distributed.barrier()
    distributed.destroy_process_group()


def _wrapper(job: Job) -> Callable[[nn.Module], nn.Module]:
    return partial(nn.parallel.DistributedDataParallel, **options(job.workload))


def run_rank(job: Job) -> None:
    """One worker, on a host of its own."""
    work(int(os.environ["RANK"]), job, _wrapper(job))


def run(job: Job) -> None:
    # Where forking is safe it saves each worker from importing PyTorch again.
    start_method = "fork" if sys.platform == "linux" else "spawn"
    multiprocessing.start_processes(work, (job, _wrapper(job)), nprocs=CORES, start_method=start_method)
