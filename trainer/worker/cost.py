"""What one row of a model costs, counted from its graph."""

import math
from typing import NamedTuple

from autodiff.graph import between
from autodiff.ops.contract import Contract
from autodiff.ops.gather import Pool, Take
from trainer.models import Model
from trainer.worker.lookups import Lookups

CACHE_BYTES = 4 << 20  # about a core's share of the last cache


class Cost(NamedTuple):
    """Of the forward pass."""

    products: float  # multiplications in matrix products
    elements: int  # of all values
    kept: int  # elements that go into products or come out of them, which the backward pass will want
    lookups: int  # of table rows, not counting those of bags
    pools: int  # lookups of a whole bag
    dense: int  # parameters that are in no table

    @classmethod
    def of(cls, model: Model) -> "Cost":
        graph, count = model.train_loss, len(model.names)
        nodes, tables = between(graph.inputs[count:], graph.outputs)[0], Lookups(model, graph).tables
        own = {*nodes, *graph.inputs[count:]}
        products = [node for node in nodes if isinstance(node.op, Contract)]
        return cls(
            products=sum(math.sqrt(math.prod(x.size for x in (node, *node.operands))) for node in products),
            elements=sum(node.size for node in nodes),
            kept=sum(x.size for node in products for x in (node, *node.operands) if x in own),
            lookups=sum(node.operands[1].size for node in nodes if isinstance(node.op, Take)),
            pools=sum(isinstance(node.op, Pool) for node in nodes),
            dense=sum(x.size for x in graph.inputs[:count] if x not in tables),
        )


def passes(model: Model, rows: int) -> int:
    """In how many equal parts to compute a gradient, so that a large batch needs no more cache than a small one."""
    if model.sample.bags:  # their rows share one array of entries
        return 1
    cost = Cost.of(model)
    # Each part has a gradient of its own to add, so parts are no smaller than that.
    room = max(CACHE_BYTES // (2 * model.dtype.itemsize), 2 * cost.dense)
    return max(min(rows * cost.kept // room, rows), 1)
