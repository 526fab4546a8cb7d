"""Batching: a function of one sample becomes a function of many, with no loop over them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree

from autodiff import tree
from autodiff.capture import Scope
from autodiff.graph import between, run_traced
from autodiff.ops.base import as_array, as_tensor, placeholder, with_batch
from autodiff.tensor import Array, Tensor


def batch_nodes(size: int, batches: dict[Tensor, Array], outputs: Sequence[Tensor]) -> list[Array]:
    """The outputs for `size` samples, given the samples' values of some nodes. The batch axis is the first."""
    batches = dict(batches)
    path, use = between(list(batches), outputs)
    for node in path:
        operands = [batches[x] if x in batches else use(x) for x in node.operands]
        batches[node] = node.op.batch(size, [x in batches for x in node.operands], *operands)
    results = [batches[node] if node in batches else use(node) for node in outputs]
    return with_batch(size, [node in batches for node in outputs], results)


def _axis_of_each_leaf(axes: Any, nest: Any) -> list[int | None]:
    """`axes` may stop short of the leaves: an entry then stands for all below it."""
    tree.flatten(nest)  # meets its dataclasses
    entries, outline = optree.tree_flatten(axes, none_is_leaf=True, namespace=tree.NAMESPACE)
    try:
        parts = outline.flatten_up_to(nest)
    except ValueError:
        raise ValueError(f"vmap's axes {axes} do not match the values: {tree.flatten(nest)[1]}") from None
    return [axis for axis, part in zip(entries, parts, strict=True) for _ in tree.flatten(part)[0]]


def _writable(x: Array) -> Array:
    return x if type(x) is Tensor or x.flags.writeable else x.copy()


def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Maps `function` over `in_axes` of its arguments (None: shared by all samples), stacking along `out_axes`."""
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def run(args: Any, kwargs: dict[str, Any]) -> Any:
        leaves, arguments = tree.flatten((args, kwargs))
        batches = {}
        for i, axis in enumerate(_axis_of_each_leaf(in_axes, args) + _axis_of_each_leaf(0, kwargs)):
            if axis is not None:
                batch = np.moveaxis(as_array(leaves[i]), axis, 0)
                leaves[i] = placeholder(batch.shape[1:], batch.dtype)
                batches[leaves[i]] = batch
        sizes = {len(batch) for batch in batches.values()}
        if len(sizes) != 1:
            raise ValueError(f"vmap needs mapped axes of one size, not {sorted(sizes)}")
        result = run_traced(lambda args, kwargs: function(*args, **kwargs), arguments.unflatten(leaves))
        outputs, results = tree.flatten(result)
        nodes = [as_tensor(output) for output in outputs]
        axes = _axis_of_each_leaf(out_axes, result)
        shared = [node for node, axis in zip(nodes, axes, strict=True) if axis is None]
        if shared and not {*batches, *between(list(batches), shared)[0]}.isdisjoint(shared):
            raise ValueError("a result with out_axes=None differs from sample to sample")
        stacked = zip(outputs, batch_nodes(sizes.pop(), batches, nodes), axes, strict=True)
        return results.unflatten(y if axis is None else _writable(np.moveaxis(ys, 0, axis)) for y, ys, axis in stacked)

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        with Scope(brief=True):
            return run(args, kwargs)

    return mapped
