"""The pass over the training data that ends in an Encoder and in an account of it for the user."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trainer.config.data import DataConfig
from trainer.data.cells import Cells
from trainer.data.encoder import Encoder
from trainer.data.fit.columns import Fitted, Fitter
from trainer.data.fit.labels import fit_target, too_many_classes
from trainer.data.fit.leaks import gives_target_away
from trainer.data.fit.profiles import Lists, Profile, Scalars, start_profile
from trainer.data.fit.statistics import Picks, Sampler
from trainer.data.labelled import LabelledRows
from trainer.data.parallel import THREADS
from trainer.data.read import Chunk
from trainer.data.read.chunk import clean_names
from trainer.data.roles import Roles
from trainer.data.summary import ColumnSummary
from trainer.data.target import Target
from trainer.errors import InputError

SAMPLE_ROWS = 1 << 16
SAMPLE_CELLS = 1 << 22


@dataclass(frozen=True)
class Findings:
    encoder: Encoder
    columns: list[ColumnSummary]
    notes: list[str]


class Survey:
    def __init__(self, rows: LabelledRows, data: DataConfig) -> None:
        self.rows, self.data, self.roles = rows, data, Roles(data)
        self.names = dict.fromkeys(rows.source.names)
        self.profiles: dict[str, Profile | None] = dict.fromkeys(self.roles.inputs(self.names))
        self.target = Scalars(data.target, None, counts_all=data.task != "regression")
        self.total = self.training = 0
        self.sample_size = int(np.clip(SAMPLE_CELLS // (len(self.profiles) + 1), 2048, SAMPLE_ROWS))

    def run(self, precision: Any) -> Findings:
        self._scan([*self.profiles, self.data.target])
        if not self.training:
            raise InputError(f"data.validation leaves none of the {self.total} rows for training.")
        target = fit_target(self.target, self.rows.spelling, self.data)
        fitted = self._fit(target)
        columns = [fit.encoding for fit in fitted.values() if fit.encoding and not fit.left_out]
        if not columns:
            reasons = "".join(f" {name!r} is left out: {fit.left_out}." for name, fit in list(fitted.items())[:5])
            raise InputError(
                f"{self.rows.source.name} has no column to learn from.{reasons} See data.ignore and data.delimiter."
            )
        encoder = Encoder(columns, target, self.data.weight, self.training, precision, self.data.dialect())
        summaries = [self._summary(name, fitted.get(name), target) for name in self.names]
        return Findings(encoder, summaries, self._notes(target, fitted, summaries))

    def _scan(self, names: list[str]) -> None:
        is_first, sampler = self.data.target in names, Sampler(self.sample_size)
        self.total = self.training = 0
        with ThreadPoolExecutor(THREADS, "shardgrad-data") as pool:
            updates: Iterable[None] = ()
            for chunk, before, held in self.rows.split([*names, *self.roles.splitting], "Reading the data"):
                list(updates)  # they ran while this chunk was read
                if is_first and not self.rows.source.has_fixed_columns:
                    new = [name for name in chunk.table.column_names if name not in self.names]
                    self.names |= dict.fromkeys(clean_names([*self.names, *new], self.rows.source.name))
                    self.profiles |= dict.fromkeys(self.roles.inputs(new))
                    names += self.roles.inputs(new)
                updates = pool.map(partial(self._update, chunk, before, sampler.pick(~held, before)), names)
                self.total, self.training = self.total + len(chunk), self.training + int((~held).sum())
            list(updates)

    def _update(self, chunk: Chunk, before: int, picks: Picks, name: str) -> None:
        cells = chunk.cells(name)
        if name == self.data.target:
            self.target.update(self.rows.spelling.clean(cells), picks)
            if self.target.holds_words and self.target.counts.overflowed and self.data.task != "regression":
                raise too_many_classes(name)
            return
        if (profile := self.profiles[name] or start_profile(cells, self.roles.feature(name))) is not None:
            if self.profiles[name] is None:
                profile.started_late = before > 0
            self.profiles[name] = profile
            profile.update(cells, picks)

    def _fit(self, target: Target) -> dict[str, Fitted]:
        fitter, fitted = Fitter(self.data.numeric, self.training, target.task), {}
        pending = list(self.profiles)
        while pending:
            profiles = [self.profiles[name] or Profile(name, None) for name in pending]
            results = [profile.afresh() if profile.started_late else fitter.fit(profile) for profile in profiles]
            again = {}
            for name, result in zip(pending, results, strict=True):
                if isinstance(result, Fitted):
                    fitted[name] = result
                else:
                    again[name] = result
            if pending := list(again):
                self.profiles |= again
                self._scan(pending)
        if not any(fit.encoding and not fit.left_out for fit in fitted.values()):
            # With nothing else to learn from, 1, 2, 3, ... is meant as an input.
            fitted = {name: replace(fit, left_out=None) if fit.encoding else fit for name, fit in fitted.items()}
        return {name: fitted[name] for name in self.profiles}

    def _summary(self, name: str, fit: Fitted | None, target: Target) -> ColumnSummary:
        if name == self.data.target:
            missing = self.rows.unlabelled / (self.total + self.rows.unlabelled)
            return ColumnSummary(name, "target", missing, *_distinct(self.target))
        if name == self.data.weight:
            return ColumnSummary(name, "weight")
        if fit is None:
            return ColumnSummary(name, "ignored", left_out=self.roles.why_ignored(name))
        profile = self.profiles[name] or Profile(name, None)
        filled, leaks = profile.filled, False
        if isinstance(profile, Scalars):
            filled = profile.numbers if fit.type == "numeric" else filled
            column = profile.number_sample if fit.type == "numeric" else profile.text_sample
            is_regression = target.task == "regression"
            labels = self.target.number_sample if is_regression else self.target.text_sample
            leaks = not fit.left_out and gives_target_away(column, labels, is_regression)
        return ColumnSummary(name, fit.type, 1 - filled / self.total, *_distinct(profile), fit.left_out, leaks)

    def _notes(self, target: Target, fitted: dict[str, Fitted], summaries: list[ColumnSummary]) -> list[str]:
        notes = []
        if self.data.task is None:
            detail = {
                "binary": f"with {target.classes[-1:] and target.classes[-1]!r} as the positive class",
                "multiclass": f"with {len(target.classes):,} classes",
                "regression": f"of {self.data.target!r}",
            }[target.task]
            notes.append(f"The task is {target.task}{',' * bool(target.classes)} {detail}. data.task changes that.")
        reasons = defaultdict(list)
        for name, fit in fitted.items():
            if fit.left_out:
                reasons[fit.left_out].append(name)
        for reason, names in reasons.items():
            others = f" Likewise {', '.join(map(repr, names[1:8]))}" * (len(names) > 1)
            rest = f" and {len(names) - 8} more" * (len(names) > 8)
            notes.append(f"{names[0]!r} is left out: {reason}.{others}{rest}{'.' * bool(others)}")
        notes += [fit.note for fit in fitted.values() if fit.note and not fit.left_out][:5]
        return notes + [
            f"{summary.name!r} gives the target away. If it is not known when predicting, list it in data.ignore."
            for summary in summaries
            if summary.gives_target_away
        ]


def _distinct(profile: Profile) -> tuple[int | None, bool]:
    if not isinstance(profile, Scalars | Lists):
        return None, True
    texts, _ = profile.counts.tokens()
    if profile.counts.overflowed:
        return profile.counts.limit, False
    if isinstance(profile, Scalars) and profile.numbers and not profile.words and not profile.has_codes:
        return len(np.unique((values := Cells(profile.name, texts, str).parsed.values)[~np.isnan(values)])), True
    return len(texts) - (texts.index("").as_py() >= 0), True
