"""Summaries of a stream in bounded memory, whose results do not depend on how it was cut into chunks."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells.tokens import canonical_all
from trainer.data.split import uniform


class Picks(NamedTuple):
    """Which rows of a chunk count."""

    train: np.ndarray  # a mask
    sampled: np.ndarray  # some of the training rows
    draws: np.ndarray  # the random number of each sampled row
    ceiling: float  # the sample is all rows so far that drew less

    def training(self, values: np.ndarray) -> np.ndarray:
        return values if self.train.all() else values.compress(self.train, axis=0)


class Sampler:
    """Picks the same rows for every column, and at most `size` of them."""

    def __init__(self, size: int) -> None:
        self.size, self.ceiling, self._draws = size, 1.0, np.empty(0)

    def pick(self, train: np.ndarray, before: int) -> Picks:
        draws = uniform(before + np.arange(len(train)), 1)
        self._draws = np.concatenate([self._draws, draws[train & (draws < self.ceiling)]])
        while len(self._draws) > self.size:
            self.ceiling /= 2
            self._draws = self._draws[self._draws < self.ceiling]
        sampled = np.flatnonzero(train & (draws < self.ceiling))
        return Picks(train, sampled, draws[sampled], self.ceiling)


class Sample:
    """One column's values in the sampled rows."""

    def __init__(self, kind: pa.DataType) -> None:
        self._parts, self._draws, self._ceiling = [pa.nulls(0, kind)], [np.empty(0)], 1.0

    def add(self, values: pa.Array, picks: Picks) -> None:
        if picks.ceiling < self._ceiling:
            kept = self.draws < picks.ceiling
            self._parts, self._draws, self._ceiling = [self.values.filter(kept)], [self.draws[kept]], picks.ceiling
        self._parts.append(values.cast(self._parts[0].type))
        self._draws.append(picks.draws)

    @property
    def values(self) -> pa.Array:
        return pa.concat_arrays(self._parts)

    @property
    def draws(self) -> np.ndarray:
        return np.concatenate(self._draws)


class Moments:
    """Count, mean, spread and range along the first axis, leaving out NaN."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count, self.mean, self._squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self.low, self.high = math.inf, -math.inf

    def add(self, values: np.ndarray) -> None:
        missing = np.isnan(values)
        if missing.all():
            return
        self.low = min(self.low, float(np.fmin.reduce(values, axis=None)))
        self.high = max(self.high, float(np.fmax.reduce(values, axis=None)))
        has_gaps = missing.any()
        count = len(values) - (missing.sum(axis=0) if has_gaps else 0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = (np.where(missing, 0, values) if has_gaps else values).sum(0, np.float64) / np.maximum(count, 1)
            deviations = np.subtract(values, mean, dtype=np.float64)
            if has_gaps:
                np.copyto(deviations, 0, where=missing)
            # The pairwise update of Chan, Golub and LeVeque, which large means do not spoil.
            share, step = count / np.maximum(self.count + count, 1), mean - self.mean
            self._squares += np.einsum("i...,i...->...", deviations, deviations) + self.count * share * step * step
            self.mean += step * share
        self.count += count

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self._squares / np.maximum(self.count, 1))

    def pooled(self) -> tuple[float, float]:
        """The mean and standard deviation of all elements together."""
        total = max(self.count.sum(), 1)
        mean = (self.count * self.mean).sum() / total
        return mean, math.sqrt((self._squares + self.count * (self.mean - mean) ** 2).sum() / total)


def standardiser(mean: float, deviation: float) -> tuple[float, float]:
    """A shift and a scale, rounded just enough to hide the order of summation. A constant is only shifted."""
    if not deviation > 1e-14 * abs(mean):
        return float(f"{mean:.14g}"), 1.0
    digits = 10 - math.floor(math.log10(deviation))
    return round(float(mean), digits) + 0.0, round(float(deviation), digits)


class Counts:
    """How many training rows have each text, until there are more than `limit` texts."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.overflowed = False
        self._texts = [pa.nulls(0, pa.string())]
        self._counts: list[np.ndarray] = [np.empty(0)]

    def add(self, texts: pa.Array, codes: np.ndarray) -> None:
        self._texts.append(texts)
        self._counts.append(np.bincount(codes, minlength=len(texts)))
        if sum(map(len, self._texts)) > min(self.limit, 4096) + 3 * len(self._texts[0]):
            self.merge()

    def merge(self) -> None:
        if len(self._texts) > 1:
            encoded = pa.concat_arrays(self._texts).dictionary_encode()
            counts = np.bincount(encoded.indices.to_numpy(), np.concatenate(self._counts))
            self._texts, self._counts = [encoded.dictionary], [counts]
        if len(self._texts[0]) > self.limit:
            self.give_up()

    def give_up(self) -> None:
        self.overflowed, self._texts, self._counts = True, [pa.nulls(0, pa.string())], [np.empty(0)]

    def written(self) -> tuple[pa.Array, np.ndarray]:
        """In order of first appearance. A text that only held-out rows have counts 0."""
        self.merge()
        return self._texts[0], self._counts[0]

    def tokens(self) -> tuple[pa.Array, np.ndarray]:
        """By canonical spelling, commonest first."""
        texts, counts = self.written()
        encoded = canonical_all(texts).dictionary_encode()
        counts = np.bincount(encoded.indices.to_numpy(), counts)
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        order = order[np.argsort(-counts[order], kind="stable")]
        return encoded.dictionary.take(order), counts[order]
