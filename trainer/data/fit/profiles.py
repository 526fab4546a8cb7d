"""What one pass over the data gathers about a column. Types go by all rows, statistics by training rows alone."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.config.data import MAX_BUCKETS, Feature
from trainer.data.cells import Cells, lists, times
from trainer.data.cells.column import is_number
from trainer.data.cells.numbers import is_missing_word, looks_like_number, matches
from trainer.data.fit.statistics import Counts, Moments, Picks, Sample
from trainer.data.limits import MAX_DECLARED_VOCABULARY, MAX_VECTOR, MAX_VOCABULARY

FEW = 1000  # distinct values are counted this far where only the user needs the count
MANY_WORDS = 20  # a column with more distinct words than this, in most of its rows, does not hold numbers
CODE = r"^0\d+$|^-?\d{16,}$"  # digits that would not survive as a number
ID_NAME = re.compile(r"(?i:^(.*[^a-z])?(id|uuid|guid))$|.*[a-z]I[dD]$")


class Profile:
    def __init__(self, name: str, feature: Feature | None) -> None:
        self.name, self.feature = name, feature
        self.filled = 0
        self.started_late = False  # it missed the first rows, in which the column was empty
        self._problems: dict[str, Exception] = {}

    def update(self, cells: Cells, picks: Picks) -> None:
        raise NotImplementedError

    def afresh(self) -> "Profile":
        return type(self)(self.name, self.feature)

    def _keep(self, kind: str, rows: np.ndarray, problem: Callable[[int], Exception]) -> None:
        """Keeps the first case of something that is a mistake only if the column turns out to be of some type."""
        if len(rows) and kind not in self._problems:
            self._problems[kind] = problem(int(rows[0]))

    def has(self, kind: str) -> bool:
        return kind in self._problems

    def refuse(self, *kinds: str) -> None:
        for kind in filter(self.has, kinds):
            raise self._problems[kind]


class Scalars(Profile):
    """Numbers, categories or text."""

    def __init__(self, name: str, feature: Feature | None, *, counts_all: bool = False) -> None:
        super().__init__(name, feature)
        self.kind = feature.type if feature else None
        self.counts = Counts(MAX_DECLARED_VOCABULARY if self.kind == "categorical" else FEW)
        self.counts_all = counts_all or bool(ID_NAME.match(name))
        self.numbers, self.words = 0, 0  # how many cells hold one
        self.some_words: set[str] = set()
        self.moments = Moments()
        self.number_sample, self.text_sample = Sample(pa.float64()), Sample(pa.string())
        self.is_whole, self.is_boolean, self.has_codes, self.is_dictionary = True, True, False, False
        self.is_counter = True  # 0, 1, 2, ... or 1, 2, 3, ..., with few gaps
        self.last = -1.0
        self._marks: dict[str, str] = {}  # the column's decimal mark in each file

    @property
    def holds_words(self) -> bool:
        return self.kind not in (None, "numeric") or (len(self.some_words) > MANY_WORDS and self.words > self.numbers)

    def update(self, cells: Cells, picks: Picks) -> None:
        self.is_boolean &= pa.types.is_boolean(cells.source.type)
        self.is_dictionary |= pa.types.is_dictionary(cells.source.type)
        if not self.holds_words:
            self._update_numbers(cells, picks)
        is_category = self.holds_words or self.words > 0 or self.has_codes or self.is_dictionary
        if self.kind is None and not self.counts.overflowed and (is_category or self.counts_all):
            self.counts.limit = MAX_VOCABULARY
        if self.counts.limit == FEW and not self.counts.overflowed and not is_category:
            first = cells.parsed.values[: 2 * FEW]
            if len(np.unique(first)) > FEW + 1:  # spares turning many numbers into text
                self.counts.give_up()
        if not self.counts.overflowed:
            self.counts.add(cells.distinct.texts, picks.training(cells.distinct.codes))
        if self.counts.overflowed and not (is_category or self.counts_all):
            self.filled += len(cells) - int(np.isnan(cells.parsed.values).sum())
        else:
            self.filled += len(cells) - cells.count_missing()
            self.text_sample.add(cells.texts_at(picks.sampled), picks)

    def _update_numbers(self, cells: Cells, picks: Picks) -> None:
        values, words, unclear, marks = cells.parsed
        for mark, row in marks.items():
            if self._marks.setdefault(cells.file, mark) != mark:
                unclear = np.array([row])
        if self.kind == "numeric":
            values, words = cells.numbers(), words[:0]
        self._keep("word", words, cells.not_a_number)
        self._keep("unclear", unclear, cells.unclear_number)
        if (infinite := np.isinf(values)).any():
            self._keep("infinite", np.flatnonzero(infinite), cells.infinite)
            values = np.where(infinite, np.nan, values)
        present = values[~missing] if (missing := np.isnan(values)).any() else values
        self.numbers, self.words = self.numbers + len(present), self.words + len(words)
        if len(words) and len(self.some_words) <= MANY_WORDS:
            distinct = np.flatnonzero(np.bincount(cells.distinct.codes[words]))
            self.some_words.update(cells.distinct.texts.take(distinct[: 4 * MANY_WORDS]).to_pylist())

        self.moments.add(picks.training(values))
        self.number_sample.add(pa.array(values[picks.sampled]), picks)
        self.is_whole = self.is_whole and bool((present == np.floor(present)).all())
        if self.is_counter and len(present):
            self.is_counter = self.is_whole and bool((np.diff(present, prepend=self.last) > 0).all())
            self.last = float(present[-1])
        if self.is_whole and self.kind is None and not self.has_codes and len(present):
            if is_number(cells.array.type):
                self.has_codes = pa.types.is_integer(cells.array.type) and bool(np.abs(present).max() >= 1e15)
            elif _is_longer_than_its_digits(cells.array, present):
                self.has_codes = bool(matches(cells.distinct.texts, CODE).any())


def _is_longer_than_its_digits(texts: pa.Array, values: np.ndarray) -> bool:
    """A quick way to rule out leading zeros and very long numbers."""
    sizes = np.abs(values)
    if texts.type != pa.string() or (largest := sizes.max()) >= 1e15:
        return True
    digits = len(values) + sum(np.count_nonzero(sizes >= 10**power) for power in range(1, len(str(int(largest)))))
    return bool(pc.sum(pc.binary_length(texts)).as_py() != digits + np.count_nonzero(values < 0))


class Times(Profile):
    def __init__(self, name: str, feature: Feature | None) -> None:
        super().__init__(name, feature)
        # Each way of reading the dates is followed until a cell rules it out. None reads the unambiguous ones.
        forms = [feature.format] if feature and feature.format else [None, times.DAY_FIRST, times.MONTH_FIRST]
        self.samples = {form: Sample(pa.float64()) for form in forms}
        self.unreadable = dict.fromkeys(forms, 0)
        self.training_gaps = 0

    def update(self, cells: Cells, picks: Picks) -> None:
        readings: dict[str | None, tuple[np.ndarray, np.ndarray]] = {}
        for form, sample in self.samples.items():
            is_settled = None in readings and not readings[None][1].any()
            seconds, unread = readings[form] = readings[None] if is_settled else times.read(cells, form)
            sample.add(pa.array(seconds[picks.sampled]), picks)
            self.unreadable[form] += int(unread.sum())
            self._keep(f"unreadable {form}", np.flatnonzero(unread), lambda row: times.not_a_time(cells, row, form))  # noqa: B023
        if None in readings:
            differ = np.abs(readings[times.DAY_FIRST][0] - readings[times.MONTH_FIRST][0]) > 0
            self._keep("unclear", np.flatnonzero(differ), lambda row: times.unclear_order(cells, row))
        gaps = np.isnan(seconds) & ~unread
        self.filled += len(cells) - int(gaps.sum())
        self.training_gaps += int(picks.training(gaps).sum())


class Vectors(Profile):
    def __init__(self, name: str, feature: Feature | None) -> None:
        super().__init__(name, feature)
        self.shape = feature.shape if feature else None
        self.moments: Moments | None = None
        self.is_ragged, self.is_whole = False, True

    def update(self, cells: Cells, picks: Picks) -> None:
        counts, elements = lists.elements(cells)
        self.filled += int(np.count_nonzero(counts))
        if self.is_ragged or not counts.any():
            return
        first = int((counts > 0).argmax())
        self.shape = self.shape or lists.nested_shape(cells, first) or [int(counts[first])]
        if (width := math.prod(self.shape)) > MAX_VECTOR:
            raise cells.error(first, f"has more numbers than the limit of {MAX_VECTOR:,}. List it in data.ignore.")
        self.is_whole = self.is_whole and not pa.types.is_floating(elements.array.type)
        self.is_whole = self.is_whole and not (elements.parsed.values % 1 > 0).any()
        if self.feature is None and self.is_whole and ((counts != width) & (counts > 0)).any():
            self.is_ragged = True  # a list of ids, then
            return
        self.moments = self.moments or Moments((width,))
        self.moments.add(picks.training(lists.vectors(cells, self.shape)))


class Lists(Profile):
    def __init__(self, name: str, feature: Feature | None) -> None:
        super().__init__(name, feature)
        self.counts = Counts(MAX_VOCABULARY)

    def update(self, cells: Cells, picks: Picks) -> None:
        counts, items = lists.items(cells, self.feature.separator if self.feature else None)
        self.filled += int(np.count_nonzero(counts))
        if not self.counts.overflowed:
            self.counts.add(items.distinct.texts, items.distinct.codes[np.repeat(picks.train, counts)])


class SparseRows(Profile):
    def __init__(self, name: str, feature: Feature | None) -> None:
        super().__init__(name, feature)
        self.size = 1
        self.large, self.peaks = np.empty(0, np.int64), np.empty(0)  # the indices with values beyond ±1

    def update(self, cells: Cells, picks: Picks) -> None:
        counts, index_cells, value_cells = lists.pairs(cells)
        self.filled += len(cells)
        indices, train = index_cells.array.to_numpy(), np.repeat(picks.train, counts)
        if indices.max(initial=0) >= MAX_BUCKETS:
            raise index_cells.error(indices.argmax(), f"is an index past the limit of {MAX_BUCKETS - 1:,}. Renumber.")
        self.size = max(self.size, int(indices[train].max(initial=0)) + 1)
        sizes = np.abs(value_cells.numbers())
        if (chosen := train & (sizes > 1)).any():
            self.large, places = np.unique(np.concatenate([self.large, indices[chosen]]), return_inverse=True)
            sizes, self.peaks = np.concatenate([self.peaks, sizes[chosen]]), np.zeros(len(self.large))
            np.maximum.at(self.peaks, places, sizes)


def start_profile(cells: Cells, feature: Feature | None) -> Profile | None:
    """The profile that suits a column's first values, or None while there are none."""
    array = cells.array
    if pa.types.is_map(array.type):
        return SparseRows(cells.name, feature)
    if feature:
        by_type: dict[str, type[Profile]] = {"datetime": Times, "vector": Vectors, "list": Lists}
        return by_type.get(feature.type, Scalars)(cells.name, feature)
    if is_number(array.type):
        return Scalars(cells.name, None)
    if pa.types.is_nested(array.type):
        items = lists.items(cells).cells
        is_vector = is_number(items.array.type) or not len(items.parsed.words)
        return (Vectors if is_vector else Lists)(cells.name, None) if len(items) else None

    first = cells.holding(array.drop_null()[:64]).distinct.texts.to_pylist()
    if not (texts := [text for text in first if not is_missing_word(text)]):
        texts = [text for text in cells.distinct.texts[:64].to_pylist() if not is_missing_word(text)]
    if not texts:
        return Scalars(cells.name, None) if any(first) else None
    if 2 * sum(map(times.looks_like_time, texts)) > len(texts):
        return Times(cells.name, None)
    if all(text[0] + text[-1] == "[]" for text in texts):
        parts = [part for text in texts[:8] for part in re.findall(r"[^\s,\[\]]+", text[:1000])[:8]]
        is_vector = all(looks_like_number(part) or is_missing_word(part) for part in parts)
        return (Vectors if is_vector else Lists)(cells.name, None)
    return Scalars(cells.name, None)
