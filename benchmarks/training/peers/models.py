"""The workloads' models in PyTorch. Each maps a batch of numbers and table rows to logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.training.peers import initial
from benchmarks.training.workloads import Workload


def _table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(0.01 * torch.randn(rows, width), freeze=False, sparse=True)


class Perceptron(nn.Module):
    def __init__(self, workload: Workload, inputs: int | None = None) -> None:
        super().__init__()
        self.layers, self.dropout = nn.ModuleList(nn.Linear(*shape) for shape in workload.layers), workload.dropout
        for layer, (weight, bias) in zip(self.layers, initial.layers(workload), strict=True):
            layer.load_state_dict({"weight": torch.from_numpy(weight.T), "bias": torch.from_numpy(bias)})
        if inputs:
            self.layers[0] = nn.Linear(inputs, workload.layers[0][1])
        *self.hidden, _ = self.layers  # a list, which is quicker to walk than a slice of modules

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu_()
            if self.dropout:
                x = functional.dropout(x, self.dropout, self.training)
        return self.layers[-1](x)


class Mlp(Perceptron):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        if workload.hashed:
            table = torch.from_numpy(initial.table(workload))
            self.table = nn.Embedding.from_pretrained(table, freeze=False, sparse=workload.is_sparse)

    def joined(self, x: Tensor, ids: Tensor | None) -> Tensor:
        return x if ids is None else torch.cat([x, self.table(ids).flatten(1)], dim=1)

    def forward(self, x: Tensor, ids: Tensor | None = None) -> Tensor:
        return super().forward(self.joined(x, ids))


class Curves(Perceptron):
    """shardgrad's default: each number also goes through a learned piecewise-linear curve."""

    def __init__(self, workload: Workload, bins: int = 128, dim: int = 8) -> None:
        super().__init__(workload, workload.numbers * (1 + dim))
        edges = torch.special.ndtri(torch.linspace(1e-5, 1 - 1e-5, bins + 1))
        self.middles, self.slopes = (edges[1:] + edges[:-1]) / 2, 1 / edges.diff()
        self.curves = nn.Parameter(0.01 * torch.randn(workload.numbers, bins, dim))

    def forward(self, x: Tensor) -> Tensor:
        filled = (x.T[..., None] - self.middles).mul_(self.slopes).clamp_(-0.5, 0.5)
        return super().forward(torch.cat([x, torch.bmm(filled, self.curves).transpose(0, 1).flatten(1)], dim=1))


class Fm(nn.Module):
    """With hidden layers it is DeepFM. A row's own effect is the last of its table, so that one lookup does."""

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.table = _table(workload.hashed * workload.buckets, workload.embedding_dim + 1)
        self.factors = nn.Parameter(0.01 * torch.randn(workload.numbers, workload.embedding_dim))
        self.linear = nn.Linear(workload.numbers, 1)
        self.deep = Perceptron(workload) if workload.hidden else None

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        vectors, effects = self.table(ids).split([self.factors.shape[1], 1], dim=2)
        total = vectors.sum(1) + x @ self.factors
        squares = vectors.square().sum(1) + x.square() @ self.factors.square()
        logits = self.linear(x) + effects.sum(1) + (total.square() - squares).sum(1, keepdim=True) / 2
        return logits + self.deep(torch.cat([x, vectors.flatten(1)], dim=1)) if self.deep else logits


class Dcn(Mlp):
    def __init__(self, workload: Workload, rank: int = 64) -> None:
        super().__init__(workload)
        size = workload.layers[0][0]
        self.cross = nn.ModuleList(nn.Sequential(nn.Linear(size, rank), nn.Linear(rank, size)) for _ in range(2))
        self.head = nn.Linear(size, 1)

    def forward(self, x: Tensor, ids: Tensor | None = None) -> Tensor:
        x = first = self.joined(x, ids)
        for layer in self.cross:
            x = torch.addcmul(x, first, layer(x))
        return self.head(x) + super().forward(first)


class Cnn(Perceptron):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload, 32 * (workload.side // 4) ** 2)
        self.filters = nn.ModuleList(nn.Conv2d(*channels, 3, padding=1) for channels in ((1, 16), (16, 32)))
        self.side = workload.side
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        x = x.view(-1, self.side, self.side, 1).permute(0, 3, 1, 2)
        for layer in self.filters:
            x = functional.max_pool2d(layer(x), 2).relu_()
        return super().forward(x.permute(0, 2, 3, 1).flatten(1))


class Transformer(nn.Module):
    """As configs/transformer.py."""

    def __init__(self, workload: Workload, width: int = 64, depth: int = 2, heads: int = 4) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(workload.dropout)
        self.tokens, self.head = nn.Linear(workload.side, width, False), nn.Linear(width, workload.classes, False)
        self.positions = nn.Parameter(0.5 * torch.randn(workload.side, width))
        shapes = (width, 3 * width), (width, width), (width, 2 * width), (2 * width, width)
        self.blocks = nn.ModuleList(nn.ModuleList(nn.Linear(*shape, False) for shape in shapes) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        length, width = self.positions.shape
        x = self.tokens(x.view(len(x), length, -1)) + self.positions
        for qkv, out, up, down in self.blocks:
            parts = qkv(functional.layer_norm(x, [width])).view(len(x), length, 3, self.heads, -1)
            attended = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
            x = x + self.dropout(out(attended.transpose(1, 2).flatten(2)))
            x = x + self.dropout(down(functional.gelu(up(functional.layer_norm(x, [width])))))
        return self.head(functional.layer_norm(x, [width]).mean(1))


MODELS = {"mlp": Mlp, "curves": Curves, "fm": Fm, "deepfm": Fm, "dcn": Dcn, "cnn": Cnn, "transformer": Transformer}
