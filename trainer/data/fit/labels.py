"""The task, the classes and the target's scale."""

import re

from trainer.config.data import DataConfig
from trainer.data.cells import Cells
from trainer.data.cells.numbers import MISSING_WORDS, is_missing_word
from trainer.data.fit.columns import checked_standardiser
from trainer.data.fit.profiles import Scalars
from trainer.data.limits import MAX_CLASSES
from trainer.data.rows import Task
from trainer.data.target import Spelling, Target, is_numeral, label_key
from trainer.errors import InputError

MOST_INTEGER_CLASSES = 20
REAL_LABELS = ("none", "-", "--", ".", "nat", "nan")  # missing among numbers, but plausible among words


def find_spelling(first: Cells, data: DataConfig) -> Spelling:
    """The first labels decide what means "no label": NA does among numbers, but not among NL and US."""
    texts = first.distinct.texts[:1000].to_pylist()
    words = [text for text in texts if not is_missing_word(text) and not is_numeral(text)]
    missing = set(MISSING_WORDS)
    if words and data.task != "regression" and 2 * len(words) > len(texts) - 2:
        missing -= set(REAL_LABELS) - ({"nan"} if "Nan" not in texts else set())
        if all(re.fullmatch("[A-Z]{2,5}", word) for word in words) and "YES" not in words:
            missing.remove("na")
        if all(len(word) == 1 for word in words) and len(words) > MOST_INTEGER_CLASSES:
            missing.remove("?")
    named = {label.lower() for label in [*data.labels.values(), data.positive] if label}
    return Spelling(data.target, dict(data.labels), sorted(missing - named))


def fit_target(profile: Scalars, spelling: Spelling, data: DataConfig) -> Target:
    spellings: dict[str, str] = {}
    for text in profile.counts.written()[0].to_pylist():
        spellings.setdefault(label_key(text), text)
    task = data.task or _infer_task(profile, spellings)
    if task == "regression":
        if data.positive is not None:
            raise InputError("data.positive is for a binary task, and this one is regression. See data.task.")
        profile.refuse("word", "unclear", "infinite")
        shift, scale = checked_standardiser(data.target, profile.moments)
        return Target(spelling, task) if data.numeric == "raw" else Target(spelling, task, shift=shift, scale=scale)

    if profile.counts.overflowed or len(spellings) > MAX_CLASSES:
        raise too_many_classes(data.target)
    are_numbers = all(map(is_numeral, spellings))
    keys = sorted(spellings, key=lambda key: (float(key) if are_numbers else 0, key))
    shown = ", ".join(repr(spellings[key][:40]) for key in keys[:10]) + ", ..." * (len(keys) > 10)
    if len(keys) < 2:
        raise InputError(f"The target {data.target!r} has only one value, {shown}, so there is nothing to learn.")
    if task == "binary" and len(keys) > 2:
        raise InputError(
            f"data.task is binary, but {data.target!r} has {len(keys)} values: {shown}. Merge spellings with "
            "data.labels, or list those that mean no label in data.missing."
        )
    if data.positive is not None:
        if task != "binary" or label_key(data.positive) not in keys:
            raise InputError(f"data.positive ({data.positive!r}) should be one of two labels, but they are {shown}.")
        keys.sort(key=lambda key: key == label_key(data.positive or ""))
    classes = [spellings[key] for key in keys]
    if profile.is_boolean:
        return Target(spelling, task, [label.title() for label in classes], "boolean")
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in classes)
    return Target(spelling, task, classes, "integer" if are_integers else "text")


def too_many_classes(target: str) -> InputError:
    return InputError(
        f"The target {target!r} has more distinct values than the limit of {MAX_CLASSES:,} classes. Check data.target "
        "and data.task."
    )


def _infer_task(profile: Scalars, spellings: dict[str, str]) -> Task:
    if len(spellings) == 2:
        _refuse_respellings(profile.name, spellings)
        return "binary"
    if profile.words:
        are_few = profile.words <= max(1, 0.01 * profile.numbers)
        if profile.numbers and (are_few or (len(profile.some_words) <= 3 and not 0 < len(spellings) <= 30)):
            profile.refuse("word")
        _refuse_respellings(profile.name, spellings)
        _refuse_a_cut_off_label(profile)
        return "multiclass"
    return "multiclass" if profile.is_whole and 0 < len(spellings) <= MOST_INTEGER_CLASSES else "regression"


def _refuse_respellings(name: str, spellings: dict[str, str]) -> None:
    seen: dict[str, str] = {}
    for label in spellings.values():
        if (other := seen.setdefault(label.casefold().rstrip("."), label)) != label:
            raise InputError(
                f"The target {name!r} has both {other!r} and {label!r}. If they are one class, set data.labels: "
                f"{{{label!r}: {other!r}}}; if not, set data.task."
            )


def _refuse_a_cut_off_label(profile: Scalars) -> None:
    """A file that ends inside its last cell has rows of the right width, and would gain a class."""
    texts, counts = profile.counts.written()
    labels = texts.to_pylist()
    for label, count in zip(labels, counts, strict=True):
        if counts[-1] <= 1 and count >= 20 and label.startswith(labels[-1]):
            raise InputError(
                f"The target {profile.name!r} has {labels[-1]!r} once, and {label!r} often. Is the file cut off? If "
                "it is a class of its own, set data.task."
            )
