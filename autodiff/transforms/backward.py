"""The backward pass: cotangents go from a graph's outputs to its variables, and add up where paths meet.

A cotangent may carry a mask, which is False where it comes only from branches that were not taken. What lies outside
contributes nothing, even where its derivative is NaN. A cotangent that merely equals zero follows IEEE arithmetic.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from autodiff.algebra import LEAF_TYPES
from autodiff.ops.base import Cotangent, Routing
from autodiff.ops.elementwise import Elementwise, Ufunc, Where
from autodiff.ops.packed import Packed, Parts
from autodiff.tensor import Array, Overwritten, Tensor

INVERT = Ufunc("invert")


def _either(a: Array | None, b: Array | None) -> Array | None:
    """The union of two masks, where None is everywhere."""
    if a is None or b is None:
        return None
    for x, y in ((a, b), (b, a)):
        if type(x) is Tensor and x.op == INVERT and x.operands[0] is y:  # the two branches of one `where` meet
            return None
    return a if a is b else a | b


def _merge(a: Cotangent, b: Cotangent) -> Cotangent:
    x, y = a[0], b[0]
    if type(x) is Parts:
        return Parts(x | y | {i: _merge(x[i], y[i]) for i in x.keys() & y.keys()}), None
    if type(x) in LEAF_TYPES:
        return LEAF_TYPES[type(x)].add(x, y), None
    return x + y, _either(a[1], b[1])


def _steep(path: Sequence[Tensor]) -> set[Tensor]:
    """The nodes whose elements may have an infinite slope, such as `log(x)`, or are passed on from those."""
    steep: set[Tensor] = set()
    for node in path:
        if node.op.is_steep(node) or (
            not steep.isdisjoint(node.operands) and isinstance(node.op, Elementwise | Routing)
        ):
            steep.add(node)
    return steep


def backpropagate(
    variables: Iterable[Tensor],
    path: Sequence[Tensor],
    seeds: Iterable[tuple[Tensor, Cotangent]],
    use: Callable[[Tensor], Array],
    keep: bool = False,
) -> dict[Tensor, Cotangent]:
    """The cotangents of the variables that the seeds reach, and with `keep` those of the path too.

    `use` turns a node into what the rules compute with.
    """
    Overwritten.release()
    active = {node for nodes in (variables, path) for node in nodes if node.dtype.kind in "fO"}
    # The mask of a branch goes all the way back. That of `maximum`, an index and the like would slow down every
    # network, so it is made only next to steep nodes, and ends with them.
    branched: set[Tensor] = set()
    steep = _steep(path) if any(node.op.selects for node in path) else set()
    cotangents: dict[Tensor, Cotangent] = {}
    for node, seed in seeds:
        if node in active:
            cotangents[node] = _merge(cotangents[node], seed) if node in cotangents else seed
            if seed[1] is not None:
                branched.add(node)
    take = cotangents.get if keep else cotangents.pop
    with np.errstate(all="ignore"):  # an untaken branch may be NaN
        for node in reversed(path):
            if node not in cotangents:
                continue
            op, operands = node.op, node.operands
            cotangent, mask = take(node)  # type: ignore[misc]
            lasts = mask is not None and node in branched
            if steep and not lasts:
                if op.selects and not steep.isdisjoint(operands):
                    mask = np.True_ if mask is None else mask
                elif node not in steep:
                    mask = None
            wanted = [i for i, x in enumerate(operands) if x in active]
            found = op.backward(wanted, cotangent, mask, use(node), list(map(use, operands)))
            for i, new in zip(wanted, found, strict=True):
                if new[0] is None:
                    continue
                x = operands[i]
                if new[1] is not None:
                    if lasts or isinstance(op, Where | Packed):
                        branched.add(x)
                    elif x not in steep:
                        new = new[0], None
                cotangents[x] = _merge(cotangents[x], new) if x in cotangents else new
    return cotangents
