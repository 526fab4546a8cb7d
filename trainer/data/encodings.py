"""How each type of column becomes model inputs. Every encoding is plain data, fitted on the training rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells import Cells, lists, times
from trainer.data.cells.tokens import murmur
from trainer.data.rows import Bags

Encoded = dict[str, np.ndarray | Bags]


@dataclass(frozen=True)
class Encoding:
    name: str

    def numbers(self) -> dict[str, tuple[int, ...]]:
        """The names and shapes of the numbers that the column gives."""
        return {}

    def categories(self) -> dict[str, int]:
        return {}

    def bags(self) -> dict[str, int]:
        return {}

    def encode(self, cells: Cells) -> Encoded:
        raise NotImplementedError


@dataclass(frozen=True)
class Numeric(Encoding):
    """z = (x - shift) / scale, with `fill` for a missing x. What z exceeds ±`knee` by is reduced to its log1p."""

    shift: float
    scale: float
    fill: float
    knee: float | None = None
    indicator: str | None = None  # the name of a further number: 1 where x is missing, else 0
    quantiles: list[float] = field(default_factory=list)
    type: Literal["numeric"] = "numeric"

    def numbers(self) -> dict[str, tuple[int, ...]]:
        return {self.name: ()} | ({self.indicator: ()} if self.indicator else {})

    def encode(self, cells: Cells) -> Encoded:
        return self.from_values(cells.numbers())

    def from_values(self, values: np.ndarray) -> Encoded:
        return {self.name: self.transform(values)} | ({self.indicator: np.isnan(values)} if self.indicator else {})

    def transform(self, values: np.ndarray) -> np.ndarray:
        return rescale(values, self.shift, self.scale, self.fill, self.knee)


def rescale(values: np.ndarray, shift: Any, scale: Any, fill: Any, knee: Any) -> np.ndarray:
    """What `Numeric` does, for one column or for several side by side."""
    scaled = values.astype(np.float64)
    np.copyto(scaled, fill, where=np.isnan(values))
    scaled -= shift
    scaled /= scale
    if knee is not None and (tail := np.nonzero(np.abs(scaled) > knee))[0].size:
        knee = knee[tail[-1]] if isinstance(knee, np.ndarray) else knee
        scaled[tail] = np.copysign(knee + np.log1p(np.abs(scaled[tail]) - knee), scaled[tail])
    return scaled


@dataclass(frozen=True)
class Vector(Encoding):
    """(x - shift) / scale, and 0 for a missing element. The lists have one entry, or one for each element."""

    shape: list[int]
    shift: list[float]
    scale: list[float]
    indicator: str | None = None  # 1 where any element is missing
    type: Literal["vector"] = "vector"

    def numbers(self) -> dict[str, tuple[int, ...]]:
        return {self.name: tuple(self.shape)} | ({self.indicator: ()} if self.indicator else {})

    def encode(self, cells: Cells) -> Encoded:
        return self.from_matrix(lists.vectors(cells, self.shape))

    @cached_property
    def _arrays(self) -> np.ndarray:
        return np.array([self.shift, self.scale])

    def from_matrix(self, values: np.ndarray) -> Encoded:
        scaled = values - self._arrays[0]
        scaled /= self._arrays[1]
        missing = np.isnan(scaled)
        scaled[missing] = 0
        return {self.name: scaled} | ({self.indicator: missing.any(axis=1)} if self.indicator else {})


@dataclass(frozen=True)
class Categorical(Encoding):
    """`values[i]` has the index i + 1, and anything else 0. The empty text stands for a missing value."""

    values: list[str]
    type: Literal["categorical"] = "categorical"

    @cached_property
    def index(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values, 1)}

    def categories(self) -> dict[str, int]:
        return {self.name: len(self.values) + 1}

    def encode(self, cells: Cells) -> Encoded:
        if len(self.values) > 10 * len(cells.tokens):  # Arrow would index all the values again for every chunk
            indices = np.array([self.index.get(token, 0) for token in cells.tokens.to_pylist()], np.int32)
        else:
            indices = pc.index_in(cells.tokens, self._known).fill_null(-1).to_numpy() + 1
        return {self.name: indices[cells.distinct.codes]}

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.values, pa.string())


@dataclass(frozen=True)
class Hashed(Encoding):
    """The unsigned hash of the value, or of the empty text for a missing one, modulo `buckets`."""

    buckets: int
    type: Literal["hashed"] = "hashed"

    def categories(self) -> dict[str, int]:
        return {self.name: self.buckets}

    def encode(self, cells: Cells) -> Encoded:
        return {self.name: _hashes(cells) % self.buckets}


@dataclass(frozen=True)
class Datetime(Encoding):
    """Seconds since 1970 as the number `trend`, and calendar parts as categories named `NAME (PART)`.

    `parts[part][i]` has the index i + 1. A missing time, or a value of a part that training never saw, has 0.
    """

    format: str | None
    trend: Numeric
    parts: dict[str, list[int]]
    type: Literal["datetime"] = "datetime"

    def numbers(self) -> dict[str, tuple[int, ...]]:
        return self.trend.numbers()

    def categories(self) -> dict[str, int]:
        return {f"{self.name} ({part})": len(seen) + 1 for part, seen in self.parts.items()}

    def encode(self, cells: Cells) -> Encoded:
        return self.from_seconds(times.seconds(cells, self.format))

    def from_seconds(self, seconds: np.ndarray) -> Encoded:
        encoded, present = self.trend.from_values(seconds), ~np.isnan(seconds)
        seconds = np.where(present, seconds, 0)
        for name, (part, seen) in zip(self.categories(), self.parts.items(), strict=True):
            index = np.zeros(32, np.int32)
            index[seen] = np.arange(1, len(seen) + 1)
            encoded[name] = index[times.calendar_part(seconds, part)] * present
        return encoded


@dataclass(frozen=True)
class Pooled(Encoding):
    """Any number of hashed tokens. Each of a row's n tokens has the value n ** -POWER."""

    POWER: ClassVar[float]
    buckets: int

    def bags(self) -> dict[str, int]:
        return {self.name: self.buckets}

    def pool(self, counts: np.ndarray, hashes: np.ndarray) -> Encoded:
        values = np.repeat(np.maximum(counts, 1) ** -self.POWER, counts)
        return {self.name: Bags(lists.offsets(counts), (hashes % self.buckets).astype(np.int32), values)}


@dataclass(frozen=True)
class Text(Pooled):
    POWER = 0.5
    type: Literal["text"] = "text"

    def encode(self, cells: Cells) -> Encoded:
        counts, words = lists.words(cells)
        return self.pool(counts, _hashes(words))


@dataclass(frozen=True)
class List(Pooled):
    POWER = 1.0
    separator: str | None = None
    type: Literal["list"] = "list"

    def encode(self, cells: Cells) -> Encoded:
        counts, items = lists.items(cells, self.separator)
        return self.pool(counts, _hashes(items))


@dataclass(frozen=True)
class Sparse(Encoding):
    """Indices as written, less those from `size` up. The value at `scaled[i]` is divided by `scales[i]`."""

    size: int
    scaled: list[int]
    scales: list[float]
    type: Literal["sparse"] = "sparse"

    @cached_property
    def _sorted_scales(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*self.scaled, self.size]), np.array([*self.scales, 1.0])

    def bags(self) -> dict[str, int]:
        return {self.name: self.size}

    def encode(self, cells: Cells) -> Encoded:
        counts, index_cells, value_cells = lists.pairs(cells)
        return self.from_pairs(counts, index_cells.array.to_numpy(), value_cells.numbers())

    def from_pairs(self, counts: np.ndarray, indices: np.ndarray, values: np.ndarray) -> Encoded:
        offsets = lists.offsets(counts)
        if not (known := (indices >= 0) & (indices < self.size) & ~np.isnan(values)).all():
            indices, values, offsets = indices[known], values[known], lists.offsets(known)[offsets]
        if self.scaled:
            scaled, scales = self._sorted_scales
            places = np.searchsorted(scaled, indices)
            values = values / np.where(scaled[places] == indices, scales[places], 1)
        return {self.name: Bags(offsets, indices.astype(np.int32), values)}


AnyEncoding = Numeric | Vector | Categorical | Hashed | Datetime | Text | List | Sparse


def _hashes(cells: Cells) -> np.ndarray:
    return murmur(cells.tokens)[cells.distinct.codes]
