"""A model's outputs and losses for many rows, a chunk at a time."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.graph import between
from autodiff.native import Program
from autodiff.ops.base import placeholder
from trainer.data.rows import Rows
from trainer.evaluation.tally import Tally
from trainer.models import Model

MAX_CHUNK = 256
CHUNK_ELEMENTS = 2**19  # in the largest value computed for a chunk, so that it stays in cache
MIN_ENTRIES = 1024
TALLIED_AT_ONCE = 2**14


class Scorer:
    """Compiles on first use. It can be pickled, with what it has compiled, and shared among threads."""

    def __init__(self, model: Model) -> None:
        self.model = model
        per_row, _ = between(model.score.inputs[len(model.names) :], model.score.outputs)
        largest = max([1, *(node.size for node in per_row)])
        self._chunk = min(max(CHUNK_ELEMENTS // largest, 1), MAX_CHUNK)
        self._programs: dict[tuple[int, tuple[int, ...], bool], Program] = {}

    def outputs(self, params: Sequence[np.ndarray], rows: Rows) -> np.ndarray:
        """What `predict` returns for each row, in an array of shape (rows, outputs)."""
        return self._run(params, dataclasses.replace(rows, target=None), range(len(rows)))[0]

    def tally(self, params: Sequence[np.ndarray], rows: Rows, part: range, into: Tally | None = None) -> Tally:
        """The sums behind the metrics, over a run of labelled rows. They are added to `into`, if given."""
        assert rows.target is not None
        tally = into or Tally()
        for piece in _cut(part, TALLIED_AT_ONCE):
            span = slice(piece.start, piece.stop)
            weight = np.ones(len(piece), np.uint8) if rows.weight is None else np.array(rows.weight[span])
            outputs, losses = self._run(params, rows, piece)
            with np.errstate(all="ignore"):  # `metrics` leaves out what is not finite
                tally.add(self.model.task, outputs, losses, np.asarray(rows.target[span]), weight)
        return tally

    def _run(self, params: Sequence[np.ndarray], rows: Rows, part: range) -> list[np.ndarray]:
        """The outputs, and the losses too if the rows have a target."""
        labelled, size = rows.target is not None, 1 if len(part) == 1 else self._chunk
        results = [np.empty((len(part), *node.shape), node.dtype) for node in self.model.score.outputs[: 1 + labelled]]
        for chunk in _cut(part, size):
            leaves, capacities = self._leaves(rows, chunk, size)
            key = (size, capacities, labelled)
            if key not in self._programs:
                self._programs[key] = self._compile(*key)
            for result, found in zip(results, self._programs[key](*params, *leaves), strict=True):
                result[chunk.start - part.start : chunk.stop - part.start] = found[: len(chunk)]
        return results

    def _leaves(self, rows: Rows, chunk: range, size: int) -> tuple[list[np.ndarray], tuple[int, ...]]:
        """A chunk as the flat leaves of `size` samples, and the room given to each bag column's entries."""
        span = slice(chunk.start, chunk.stop)
        leaves, capacities = [_padded(rows.numbers[span], size), _padded(rows.categories[span], size)], []
        for offsets, indices, values in rows.bags.values():
            ends = offsets[chunk.start : chunk.stop + 1] - offsets[chunk.start]
            entries = slice(offsets[chunk.start], offsets[chunk.stop])
            capacity = MIN_ENTRIES
            while capacity < ends[-1]:  # few sizes, so few programs
                capacity *= 4
            capacities.append(capacity)
            leaves += [_padded(indices[entries], capacity), _padded(values[entries], capacity)]
            leaves += [_padded(ends[:-1], size), _padded(ends[1:], size)]
        if rows.target is not None:
            leaves.append(_padded(rows.target[span], size))
        return leaves, tuple(capacities)

    def _compile(self, size: int, capacities: tuple[int, ...], labelled: bool) -> Program:
        model, sample = self.model, self.model.sample
        params = model.score.inputs[: len(model.names)]
        leaves: list[tuple[ad.Tensor, int | None]] = [(sample.numbers, None), (sample.categories, None)]
        for bag, capacity in zip(sample.bags, capacities, strict=True):
            leaves += [(bag.indices, capacity), (bag.weights, capacity), (bag.start, None), (bag.stop, None)]
        leaves += [(sample.target, None)] * labelled
        example = [placeholder((shared,) if shared else (size, *x.shape), x.dtype) for x, shared in leaves]
        axes = (*[None] * len(params), *(None if shared else 0 for _, shared in leaves))

        def score(*inputs: Any) -> list[Any]:
            return model.score.replay(inputs) if labelled else model.score.replay([*inputs, sample.target])[:1]

        return Program(ad.trace(ad.vmap(score, axes), *params, *example))


def _cut(part: range, size: int) -> Iterator[range]:
    return (part[start : start + size] for start in range(0, len(part), size))


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    """Padding repeats the last row, which is valid wherever that row is."""
    if len(values) == length:
        return values
    padded = np.empty((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    padded[len(values) :] = values[-1] if len(values) else 0
    return padded
