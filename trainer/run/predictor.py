"""Predictions and metrics from a saved model, with no Ray."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trainer.evaluation import Scorer, metrics
from trainer.models import Model
from trainer.run.folder import Folder, load_encoder, load_model, load_parameters

if TYPE_CHECKING:
    import pyarrow as pa

    from trainer.data import Encoder


class Predictor:
    """A trained model with its encoder."""

    def __init__(self, model: Model, params: Sequence[np.ndarray], encoder: Encoder) -> None:
        self.model = model
        self.encoder = encoder
        self.parameters = dict(zip(model.names, params, strict=True))
        self._scorer = Scorer(model)

    def predictions(self, source: Any, keep: Sequence[str] = ()) -> Iterator[pa.Table]:
        from trainer.data import batches

        for rows, kept in batches(self.encoder, source, labelled=False, keep=keep):
            table = self.encoder.outputs(self._scorer.outputs(list(self.parameters.values()), rows))
            yield table

    def evaluate(self, data: Any) -> dict[str, float]:
        from trainer.data import batches

        params = list(self.parameters.values())
        parts = batches(self.encoder, data, labelled=True)
        tallies = [self._scorer.tally(params, rows, range(len(rows))) for rows, _ in parts]
        return metrics(tallies, self.model.task, self.encoder.target_scale)


def load(folder: Folder) -> Predictor:
    """The model that a run saved in `folder`."""
    model = load_model(folder)
    return Predictor(model, load_parameters(folder, model), load_encoder(folder))
