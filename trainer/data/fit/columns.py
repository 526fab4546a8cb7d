"""From a column's profile to its type and its fitted encoding."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.config.data import Feature
from trainer.data import encodings
from trainer.data.cells import Cells, lists, times
from trainer.data.fit.profiles import FEW, ID_NAME, Lists, Profile, Scalars, SparseRows, Times, Vectors
from trainer.data.fit.statistics import Moments, standardiser
from trainer.data.limits import MAX_DECLARED_VOCABULARY, MAX_VOCABULARY
from trainer.data.rows import Task
from trainer.errors import InputError

KNEE = 3.0
QUANTILES = 129
MIN_COUNT = 2  # so that the index of rare values is trained, and ready for unseen ones
MOST_BUCKETS = 1 << 18
STRAY_SHARE = 0.1
CALENDAR_PARTS = ("month", "day", "weekday", "hour")


@dataclass(frozen=True)
class Fitted:
    type: str
    encoding: encodings.AnyEncoding | None = None
    left_out: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Fitter:
    numeric: str  # the config's data.numeric
    rows: int  # in the training set
    task: Task

    def fit(self, profile: Profile) -> Fitted | Profile:
        """A new profile in place of a result means that the column must be read again, with what is now known."""
        if not profile.filled:
            return Fitted(profile.feature.type if profile.feature else "numeric", left_out="it is empty")
        match profile:
            case Scalars():
                return self._scalars(profile)
            case Times():
                return self._times(profile)
            case Vectors():
                return self._vectors(profile)
            case Lists():
                feature = profile.feature or Feature(type="list")
                distinct = int(np.count_nonzero(profile.counts.written()[1])) or MAX_VOCABULARY
                buckets = feature.buckets or _buckets_for(distinct)
                return Fitted("list", encodings.List(profile.name, buckets, feature.separator))
        assert isinstance(profile, SparseRows)
        scaled = slice(0 if self.numeric == "raw" else None)
        sparse = encodings.Sparse(
            profile.name, profile.size, profile.large[scaled].tolist(), profile.peaks[scaled].tolist()
        )
        return Fitted("sparse", sparse)

    def _scalars(self, profile: Scalars) -> Fitted | Profile:
        profile.counts.merge()
        kind, note = (profile.kind, None) if profile.kind else self._infer(profile)
        if kind == "numeric":
            return self._numbers(profile)
        name, feature, counts = profile.name, profile.feature, profile.counts
        if kind == "categorical" and counts.overflowed and counts.limit == FEW:
            return Scalars(name, None, counts_all=True)
        if feature is None and _is_prose(profile):
            kind = "text"
        if kind == "text":
            words = lists.words(Cells(name, profile.text_sample.values, str)).cells
            buckets = (feature and feature.buckets) or _buckets_for(pc.count_distinct(words.array).as_py())
            return Fitted("text", encodings.Text(name, buckets))
        if kind == "hashed":
            return Fitted("hashed", encodings.Hashed(name, (feature and feature.buckets) or MOST_BUCKETS))
        return replace(self._categories(profile), note=note)

    def _infer(self, profile: Scalars) -> tuple[str, str | None]:
        name, numbers, words = profile.name, profile.numbers, profile.words
        if profile.holds_words or profile.is_dictionary or (words and not numbers and not profile.has("infinite")):
            return "categorical", None
        if profile.has_codes and profile.is_whole:
            return "categorical", f"{name!r} is read as categories, since it has leading zeros or over 15 digits."
        if words:
            distinct = MAX_VOCABULARY if profile.counts.overflowed else len(profile.counts.written()[0])
            is_scale = distinct <= 12 and words >= max(5, 0.01 * numbers)  # such as 0, 1, 2, 3+
            are_few = words <= STRAY_SHARE * numbers or (words == 1 and numbers > 1)
            has_fractions = numbers > words and not profile.is_whole
            are_measured = distinct > 30 and (len(profile.some_words) <= 3 or has_fractions)
            if not is_scale and (are_few or are_measured):
                profile.refuse("word")
            mixed = f"{name!r} is read as categories, since it has words such as {min(profile.some_words)[:40]!r}."
            return "categorical", mixed if numbers > words else None
        if ID_NAME.match(name) and profile.is_whole and self.numeric != "raw":
            return "categorical", None
        return "numeric", None

    def _numbers(self, profile: Scalars) -> Fitted:
        profile.refuse("unclear", "infinite")
        moments, name = profile.moments, profile.name
        if not moments.count:
            return Fitted("numeric", left_out="it is empty")
        if profile.feature is None and self.numeric != "raw":
            if moments.low == moments.high and moments.count == self.rows:
                return Fitted("numeric", left_out="it is constant")
            if profile.is_counter and profile.numbers >= 30 and profile.last <= 1.02 * profile.numbers:
                return Fitted("numeric", self.number(name, moments, _present(profile)), left_out="it numbers the rows")
        filled_in = self.numeric == "raw" and moments.count < self.rows
        note = f"Missing values of {name!r} are replaced by its mean." if filled_in else _sentinel_note(profile)
        return Fitted("numeric", self.number(name, moments, _present(profile)), note=note)

    def number(self, name: str, moments: Moments, sample: np.ndarray) -> encodings.Numeric:
        shift, scale = checked_standardiser(name, moments)
        if self.numeric == "raw":
            return encodings.Numeric(name, 0.0, 1.0, fill=shift)
        indicator = f"{name} (missing)" if moments.count < self.rows else None
        if self.numeric == "standard":
            return encodings.Numeric(name, shift, scale, shift, indicator=indicator)

        sample = np.sort(sample) if len(sample) else np.array([shift])
        low, high = sample[len(sample) // 100], sample[-1 - len(sample) // 100]
        if low < high:
            body = sample.clip(low, high)
            shift, scale = standardiser(body.mean(), body.std())
        encoding = encodings.Numeric(name, shift, scale, shift, KNEE, indicator)
        quantiles = encoding.transform(_quantiles(sample)).astype(np.float32)
        return replace(encoding, quantiles=np.unique(quantiles).tolist())

    def _categories(self, profile: Scalars) -> Fitted:
        name, feature = profile.name, profile.feature
        if profile.counts.overflowed:
            if feature:
                raise InputError(
                    f"Column {name!r} has more distinct values than the limit of {MAX_DECLARED_VOCABULARY:,} for "
                    "categorical. Give it the type `hashed` in data.features."
                )
            sample = profile.text_sample.values
            sample = sample.filter(pc.not_equal(sample, ""))
            if pc.count_distinct(sample).as_py() == len(sample):
                return Fitted("hashed", left_out="its values do not repeat, like ids")
            return Fitted("hashed", encodings.Hashed(name, MOST_BUCKETS))

        tokens, counts = profile.counts.tokens()
        if feature is None and self.numeric != "raw":
            if np.count_nonzero(counts) == 1:
                return Fitted("categorical", left_out="it is constant")
            filled = counts[pc.not_equal(tokens, "").to_numpy(zero_copy_only=False)]
            if filled.sum() >= 20 and filled[filled > 1].sum() <= 0.01 * filled.sum():
                return Fitted("categorical", left_out="its values do not repeat, like ids")
        keeps_all = self.rows < 100 or self.task == "regression"  # one measured value says more than one label
        min_count = (feature and feature.min_count) or (1 if keeps_all else MIN_COUNT)
        return Fitted("categorical", encodings.Categorical(name, tokens[: (counts >= min_count).sum()].to_pylist()))

    def _times(self, profile: Times) -> Fitted | Profile:
        form = min(profile.unreadable, key=profile.unreadable.__getitem__)
        if profile.feature is None and profile.unreadable[form] > max(1, STRAY_SHARE * profile.filled):
            return Scalars(profile.name, None)
        profile.refuse(f"unreadable {form}")
        if form and list(profile.unreadable.values()).count(0) > 1:
            profile.refuse("unclear")
        seconds = profile.samples[form].values.to_numpy()
        seconds = seconds[~np.isnan(seconds)]
        if not len(seconds) or (seconds.min() == seconds.max() and not profile.feature and not profile.training_gaps):
            return Fitted("datetime", left_out="it is constant")
        moments = Moments()
        moments.add(seconds)
        moments.count = np.array(self.rows - profile.training_gaps)
        shift, scale = standardiser(seconds.mean(), seconds.std())
        trend = self.number(profile.name, moments, seconds)
        if self.numeric != "auto":
            trend = replace(trend, shift=shift, scale=scale)
        parts = {part: np.unique(times.calendar_part(seconds, part)).tolist() for part in CALENDAR_PARTS}
        varying = {part: seen for part, seen in parts.items() if len(seen) > 1}
        return Fitted("datetime", encodings.Datetime(profile.name, form, trend, varying))

    def _vectors(self, profile: Vectors) -> Fitted | Profile:
        if profile.is_ragged:
            return Lists(profile.name, None)
        name, shape, moments = profile.name, profile.shape, profile.moments
        assert shape is not None and moments is not None
        if self.numeric == "raw":
            return Fitted("vector", encodings.Vector(name, shape, [0.0], [1.0]))
        checked_standardiser(name, moments)
        is_image = len(shape) > 1 or (shape[0] >= 64 and moments.low >= 0 and moments.high <= 255)
        if self.numeric == "auto" and is_image:
            pairs = [standardiser(*moments.pooled())]
        else:
            pairs = list(map(standardiser, moments.mean.tolist(), moments.deviation.tolist()))
        shift, scale = map(list, zip(*pairs, strict=True))
        indicator = f"{name} (missing)" if moments.count.min() < self.rows else None
        return Fitted("vector", encodings.Vector(name, shape, shift, scale, indicator))


def checked_standardiser(name: str, moments: Moments) -> tuple[float, float]:
    if max(-moments.low, moments.high) > 1e100:
        extreme = moments.high if moments.high > -moments.low else moments.low
        raise InputError(f"Column {name!r} holds {extreme!r}, beyond the limit of 1e100. List it in data.missing.")
    return standardiser(*moments.pooled())


def _quantiles(ordered: np.ndarray) -> np.ndarray:
    """From the least to the greatest. A value that fills many rows takes only a few of the places."""
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    if len(starts) <= QUANTILES:
        return ordered[starts]
    ranks = np.cumsum(np.minimum(np.diff(starts, append=len(ordered)), len(ordered) // 64))
    return ordered[starts[np.searchsorted(ranks, np.linspace(1, ranks[-1], QUANTILES))]]


def _present(profile: Scalars) -> np.ndarray:
    sample = profile.number_sample.values.to_numpy()
    return sample[~np.isnan(sample)]


def _sentinel_note(profile: Scalars) -> str | None:
    """Instruments write -200 or -999 for no reading."""
    values, counts = np.unique(_present(profile), return_counts=True)
    if len(values) < 10 or counts[0] < 5 or values[0] > -99 or values[0] % 1 or values[1] < values[0] / 2:
        return None
    return f"{profile.name!r} often has {values[0]:.0f}, far below the rest. If that means missing, see data.missing."


def _is_prose(profile: Scalars) -> bool:
    """Several words in a cell, and too varied to be the names of categories."""
    sample: pa.Array = profile.text_sample.values[:2000]
    sample = sample.filter(pc.not_equal(sample, ""))
    if not len(sample) or pc.mean(pc.count_substring(sample, " ")).as_py() < 2:
        return False
    return pc.count_distinct(sample).as_py() > 0.5 * len(sample)


def _buckets_for(distinct: int) -> int:
    return min(MOST_BUCKETS, max(256, 1 << (8 * int(distinct)).bit_length()))
