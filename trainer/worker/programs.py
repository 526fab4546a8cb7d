"""From the loss of one sample to the machine code for a worker's share of a batch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import autodiff as ad
from autodiff import tree
from autodiff.native import Program
from autodiff.nn import Bag
from autodiff.ops.base import placeholder
from autodiff.ops.elementwise import CheckIndex
from autodiff.ops.gather import Pool
from autodiff.tensor import Array
from trainer.models import Model, Sample
from trainer.worker.cost import passes
from trainer.worker.lookups import Lookups


class Lookup(NamedTuple):
    """One place where the model reads a table."""

    table: int
    capacity: int  # ids in a worker's share of a batch
    bag: int | None  # the bag whose entries they are; otherwise each sample has as many


class Share(NamedTuple):
    """Room for a worker's rows of one step. What a step does not fill repeats its first row, with a weight of 0."""

    samples: Sample
    keys: Array
    weights: Array


def empty_share(model: Model, rows: int, entries: Sequence[int], make: Any = placeholder) -> Share:
    one, dtype = model.sample, model.dtype
    numbers, categories, target = (make((rows, *x.shape), x.dtype) for x in (one.numbers, one.categories, one.target))
    bags = tuple(
        Bag(make((count,), np.int32), make((count,), dtype), make((rows,), np.int64), make((rows,), np.int64))
        for count in entries
    )
    return Share(Sample(numbers, categories, bags, target), make((rows,), np.uint32), make((rows,), dtype))


def sample_axes(model: Model) -> Sample:
    """For `vmap`. The entries of a bag column are shared by the samples."""
    return Sample(0, 0, (Bag(None, None, 0, 0),) * len(model.sample.bags), 0)


def row_ids(model: Model, lookups: Lookups, samples: Sample, *keys: Array) -> list[Array]:
    """The rows that each lookup reads for some samples."""
    unused = lookups.indices.inputs[: len(model.names)]

    def of_one(*rest: Any) -> list[Array]:
        return lookups.indices.replay([*unused, *tree.flatten(rest)[0]])

    found = ad.vmap(of_one, (sample_axes(model), *[0] * len(keys)))(samples, *keys)
    return [
        CheckIndex(len(node.operands[0]))(ids[0].astype(np.int64)) if isinstance(node.op, Pool) else ids.ravel()
        for node, ids in zip(lookups.nodes, found, strict=True)
    ]


class Programs:
    """`indices` takes a Share, and gives each lookup's ids.

    `gradient` takes the dense parameters, the rows at those ids and the Share. It gives the sum of the weighted
    losses, the sum of the weights, and the first sum's gradients by the parameters and by the rows.
    If `masked`, which takes longer, a row of weight 0 adds nothing even where its loss is NaN.
    """

    def __init__(self, model: Model, rows: int, entries: Sequence[int], threads: int, masked: bool):
        count = passes(model, rows // threads)
        self.rows = rows = -(-rows // count) * count
        self.entries = entries
        lookups, share = Lookups(model, model.train_loss), empty_share(model, rows, entries)
        self.tables = tuple(lookups.tables.values())
        self.lookups = [
            Lookup(lookups.table(node), rows * node.operands[1].size if bag is None else entries[bag], bag)
            for node, bag in zip(lookups.nodes, map(lookups.bag, lookups.nodes), strict=True)
        ]
        parameters = model.train_loss.inputs[: len(model.names)]
        dense = {i: placeholder(x.shape, x.dtype) for i, x in enumerate(parameters) if i not in self.tables}
        pulled = [
            placeholder((x.capacity, math.prod(parameters[x.table].shape[1:])), model.dtype) for x in self.lookups
        ]
        axes = [0 if lookup.bag is None else None for lookup in self.lookups]

        def loss(dense: dict[int, Array], pulled: list[Array], sample: Sample, key: Array) -> Array:
            inputs = [*(dense.get(i, table) for i, table in enumerate(parameters)), *tree.flatten(sample)[0], key]
            bags = iter(lookups.bags.replay(inputs))
            found = [
                Pool()(rows, np.arange(len(rows)), next(bags), next(bags), next(bags)) if axis is None else rows
                for rows, axis in zip(pulled, axes, strict=True)
            ]
            return lookups.rest.replay([*inputs, *map(np.reshape, found, (node.shape for node in lookups.nodes))])[0]

        def total(dense: dict[int, Array], pulled: list[Array], share: Share) -> Array:
            pulled = [x if axis is None else x.reshape(rows // count, -1) for x, axis in zip(pulled, axes, strict=True)]
            losses = ad.vmap(loss, (None, axes, sample_axes(model), 0))(dense, pulled, share.samples, share.keys)
            return (share.weights * (np.where(share.weights > 0, losses, 0) if masked else losses)).sum()

        def one_pass(dense: dict[int, Array], pulled: list[Array], share: Share) -> Any:
            value, (by_dense, by_rows) = ad.value_and_grad(total, (0, 1))(dense, pulled, share)
            return (value, share.weights.sum(), by_dense), by_rows

        def gradient(dense: dict[int, Array], pulled: list[Array], share: Share) -> Any:
            if count == 1:
                return one_pass(dense, pulled, share)

            def step(sums: Any, part: Any) -> Any:
                more, by_rows = one_pass(dense, *part)
                return ad.add(sums, more), by_rows

            parts = tree.map(lambda x: x.reshape(count, len(x) // count, *x.shape[1:]), (pulled, share))
            return ad.scan(step, ad.zero((share.weights[0], share.weights[0], dense)), parts)

        self.gradient = Program(ad.trace(gradient, dense, pulled, share), threads=threads)
        self.indices = None
        if self.lookups:
            self.indices = Program(ad.trace(lambda share: row_ids(model, lookups, share.samples, share.keys), share))
