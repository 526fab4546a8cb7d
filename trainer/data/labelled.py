"""The rows of a source that have a target, numbered, and marked for training or validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trainer.data.read import Chunk, Progress, Source
from trainer.data.split import HoldOut
from trainer.data.target import Spelling
from trainer.errors import InputError


@dataclass
class LabelledRows:
    source: Source
    spelling: Spelling
    progress: Progress | None = None
    hold_out: HoldOut | None = None
    unlabelled: int = 0  # the rows passed over by the last scan

    def scan(self, columns: Sequence[str], activity: str = "Choosing validation rows") -> Iterator[Chunk]:
        target, self.unlabelled, is_empty = self.spelling.name, 0, True
        for chunk in self.source.chunks([*columns, target], self.progress, activity):
            labelled = chunk.filter(self.spelling.present(chunk.cells(target)))
            self.unlabelled += len(chunk) - len(labelled)
            if len(labelled):
                is_empty = False
                yield labelled
        if is_empty:
            raise InputError(f"{self.source.name} has no rows with a value in the target column {target!r}.")

    def split(self, columns: Sequence[str], activity: str) -> Iterator[tuple[Chunk, int, np.ndarray]]:
        """Each chunk, the number of rows before it, and which of its rows are held out."""
        before = 0
        for chunk in self.scan(columns, activity):
            yield chunk, before, self.hold_out(chunk, before) if self.hold_out else np.zeros(len(chunk), bool)
            before += len(chunk)
