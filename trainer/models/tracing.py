"""From a model's functions to its graphs and first parameters."""

import math
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import tree
from autodiff.control.custom import with_traced_rules
from autodiff.ops.base import as_array
from autodiff.tensor import Array
from trainer.config import Config
from trainer.data.rows import Schema
from trainer.errors import InputError
from trainer.models.model import Model, Sample
from trainer.models.row import Row
from trainer.models.source import Source, opened, task_loss


def build(config: Config, schema: Schema) -> tuple[Model, list[np.ndarray]]:
    """The model of a settled config, and its initial parameters."""
    dtype = np.dtype(config.training.precision)
    with opened(config.model) as source:
        nest = source.init(np.random.default_rng(config.seed), schema)
        params = {name: _parameter(source, name, leaf, dtype) for name, leaf in _named(source, nest)}
        graphs = _trace(source, tree.flatten(nest)[1], list(params.values()), schema, dtype)
    return Model(schema.task, tuple(params), *graphs), list(params.values())


def _named(source: Source, nest: Any) -> list[tuple[str, Any]]:
    leaves = [(name or "params", leaf) for name, leaf in tree.named_leaves(nest)]
    if not leaves:
        raise InputError(f"{source.origin}: `init` returned no parameters. Return a nest of arrays, such as a dict.")
    if len(dict(leaves)) < len(leaves):
        raise InputError(f"{source.origin}: two parameters of `init` have the same dotted path. Rename one.")
    return leaves


def _parameter(source: Source, name: str, leaf: Any, dtype: np.dtype) -> np.ndarray:
    if np.asarray(leaf).dtype.kind not in "fiu":
        raise InputError(f"{source.origin}: `init` returned {leaf!r:.40} for `{name}`, where real numbers belong.")
    param = np.require(leaf, dtype, ["C", "W", "E"])
    if not (np.isfinite(param.min(initial=0)) and np.isfinite(param.max(initial=0))):
        raise InputError(f"{source.origin}: `init` returned NaN or infinity in `{name}`.")
    return param


def _example(schema: Schema, dtype: np.dtype) -> Sample:
    bag = ad.nn.Bag(np.zeros(1, np.int32), np.zeros(1, dtype), np.int64(0), np.int64(0))
    target = np.zeros((), np.int32 if schema.task == "multiclass" else dtype)
    return Sample(
        np.zeros(schema.width, dtype), np.zeros(len(schema.categories), np.int32), (bag,) * len(schema.bags), target
    )


def _trace(
    source: Source, structure: tree.Structure, params: list[np.ndarray], schema: Schema, dtype: np.dtype
) -> tuple[ad.Graph, ad.Graph]:
    def checked(function: str, result: Any, shape: tuple[int, ...], wanted: str) -> Array:
        is_array = isinstance(result, ad.Tensor | np.ndarray | np.generic | int | float)
        if not is_array or as_array(result).size != math.prod(shape):
            found = f"an array of shape {as_array(result).shape}" if is_array else f"a {type(result).__name__}"
            hint = " If the target is a quantity, set data.task: regression." * (shape > (1,))
            raise InputError(f"{source.origin}: `{function}` should return {wanted} for one row, not {found}.{hint}")
        return as_array(result).reshape(shape).astype(dtype)

    def outputs(params: list[Array], sample: Sample) -> Array:
        wanted = {"regression": "one number", "binary": "one logit"}.get(schema.task, f"{schema.outputs} logits")
        result = source.predict(structure.unflatten(params), Row(schema, sample, labelled=False))
        return checked("predict", result, (schema.outputs,), wanted)

    def loss(params: list[Array], sample: Sample) -> Array:
        row = Row(schema, sample, labelled=True)
        if source.loss is None:
            return task_loss(outputs(params, sample), row)
        return checked("loss", source.loss(structure.unflatten(params), row), (), "one number")

    def train_loss(params: list[Array], sample: Sample, key: Array) -> Array:
        with ad.random.keyed(key):
            return loss(params, sample)

    sample = _example(schema, dtype)
    score = ad.inline(ad.simplify(ad.trace(lambda *args: (outputs(*args), loss(*args)), params, sample)))
    training = with_traced_rules(ad.simplify(ad.trace(train_loss, params, sample, np.uint32(0))))
    if set(training.inputs[: len(params)]).isdisjoint(training.nodes):
        raise InputError(f"{source.origin}: the loss does not depend on `params`, so there is nothing to learn.")
    return training, score
