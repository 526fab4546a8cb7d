"""PyTorch in one process; also the step of the distributed peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.training.job import VALIDATION, Arrays, Job
from benchmarks.training.peers import loop
from benchmarks.training.peers.models import MODELS
from benchmarks.training.workloads import CORES

OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adagrad": partial(torch.optim.Adagrad, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
}
SPARSE_OPTIMIZERS = {"adagrad": torch.optim.Adagrad, "adam": torch.optim.SparseAdam}


def _columns(folder: Path, rank: int, workers: int) -> list[torch.Tensor]:
    numbers, ids, target = map(torch.from_numpy, Arrays.load(folder, rank, workers))
    return [target, numbers, ids.long()] if ids.numel() else [target, numbers]


class TorchLearner(loop.Learner):
    def __init__(self, job: Job, wrap: Callable[[nn.Module], nn.Module] = lambda model: model) -> None:
        torch.set_flush_denormal(True)  # as shardgrad and XLA do; first, so that new threads inherit it
        torch.set_num_threads(CORES // self.workers)
        workload = job.workload
        self.workload, self.columns = workload, _columns(job.data, self.rank, self.workers)
        self.validation = _columns(job.data / VALIDATION, 0, 1) if job.target_loss else []
        self.rows = len(self.columns[0])
        self.model = MODELS[workload.model](workload).to(self.columns[1].dtype)
        self.wrapped = wrap(self.model)
        self.parameters = list(self.model.parameters())
        sparse = [x.weight for x in self.model.modules() if isinstance(x, nn.Embedding) and x.sparse]
        dense = list(set(self.parameters).difference(sparse))
        momentum = {"momentum": workload.momentum} if workload.momentum else {}
        self.optimizers = [OPTIMIZERS[workload.optimizer](dense, lr=workload.lr, **momentum)]
        if sparse:
            self.optimizers.append(SPARSE_OPTIMIZERS[workload.optimizer](sparse, lr=workload.lr))

    def train(self, indices: np.ndarray) -> None:
        self.mean_loss(self.wrapped, *self._gather(indices)).backward()
        if self.workload.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.workload.clip_norm, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
        for parameter in self.parameters:  # `zero_grad`, without its overhead
            parameter.grad = None

    @torch.no_grad()
    def loss(self, indices: np.ndarray) -> float:
        return self.mean_loss(self.model.eval(), *self._gather(indices)).item()

    @torch.no_grad()
    def validation_loss(self) -> float:
        return self.mean_loss(self.model, *self.validation).item()

    def mean_loss(self, model: nn.Module, target: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        if self.workload.binary:
            return functional.binary_cross_entropy_with_logits(model(*inputs).squeeze(1), target)
        return functional.cross_entropy(model(*inputs), target)

    def _gather(self, indices: np.ndarray) -> list[torch.Tensor]:
        index = torch.from_numpy(indices)
        return [column.index_select(0, index) for column in self.columns]


def run(job: Job) -> None:
    loop.run(job, TorchLearner(job))
