"""PyTorch in one process; also the model and the step of the distributed peers."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.training.job import Arrays, Job
from benchmarks.training.peers import initial, loop
from benchmarks.training.workloads import CORES, Workload

OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adagrad": torch.optim.Adagrad}


class Model(nn.Module):
    """Maps a batch to its mean loss."""

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.binary = workload.binary
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in workload.layers)
        for layer, (weight, bias) in zip(self.layers, initial.layers(workload), strict=True):
            layer.load_state_dict({"weight": torch.from_numpy(weight.T), "bias": torch.from_numpy(bias)})
        *self.hidden, _ = self.layers  # a list, which is quicker to walk than a slice of modules
        self.embedding = None
        if workload.hashed:
            table = torch.from_numpy(initial.table(workload))
            self.embedding = nn.Embedding.from_pretrained(table, freeze=False, sparse=True)

    def forward(self, x: torch.Tensor, target: torch.Tensor, ids: torch.Tensor | None = None) -> torch.Tensor:
        if self.embedding is not None:
            x = torch.cat([x, self.embedding(ids).flatten(1)], dim=1)
        for layer in self.hidden:
            x = layer(x).relu_()
        logits = self.layers[-1](x)
        if self.binary:
            return functional.binary_cross_entropy_with_logits(logits.squeeze(1), target)
        return functional.cross_entropy(logits, target)


class TorchLearner(loop.Learner):
    def __init__(self, job: Job, wrap: Callable[[nn.Module], nn.Module] = lambda model: model) -> None:
        torch.set_flush_denormal(True)  # as shardgrad and XLA do; first, so that new threads inherit it
        torch.set_num_threads(CORES // self.workers)
        workload = job.workload
        numbers, ids, target = map(torch.from_numpy, Arrays.load(job.data, self.rank, self.workers))
        self.columns = [numbers, target, ids.long()] if workload.hashed else [numbers, target]
        self.rows = len(target)
        self.model = Model(workload)
        self.wrapped = wrap(self.model)
        optimizer = OPTIMIZERS[workload.optimizer]
        self.optimizers = [optimizer(self.model.layers.parameters(), lr=workload.lr, fused=True)]
        if self.model.embedding is not None:  # fused kernels refuse sparse gradients
            self.optimizers.append(optimizer(self.model.embedding.parameters(), lr=workload.lr))
        self.parameters = list(self.model.parameters())

    def train(self, indices: np.ndarray) -> None:
        self.wrapped(*self._gather(indices)).backward()
        for optimizer in self.optimizers:
            optimizer.step()
        for parameter in self.parameters:  # `zero_grad`, without its overhead
            parameter.grad = None

    @torch.no_grad()
    def loss(self, indices: np.ndarray) -> float:
        return self.model(*self._gather(indices)).item()

    def _gather(self, indices: np.ndarray) -> list[torch.Tensor]:
        index = torch.from_numpy(indices)
        return [column.index_select(0, index) for column in self.columns]


def run(job: Job) -> None:
    loop.run(job, TorchLearner(job))
