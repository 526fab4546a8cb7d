"""Predictions and metrics from a saved model, with no Ray."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trainer import data as encoding
from trainer.errors import InputError
from trainer.evaluation import Scorer, Tally, metrics
from trainer.models import Model
from trainer.run.folder import Folder, load_encoder, load_model, load_parameters

if TYPE_CHECKING:
    import pyarrow as pa


class Predictor:
    """A trained model with its encoder. Threads may share one."""

    def __init__(self, model: Model, params: Sequence[np.ndarray], encoder: encoding.Encoder) -> None:
        self.model = model
        self.encoder = encoder
        self._params = list(params)
        self._scorer = Scorer(model)

    def __repr__(self) -> str:
        schema, count = self.encoder.schema, sum(param.size for param in self._params)
        return f"<Predictor of {schema.target!r}, {schema.task}, with {count:,} parameters>"

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """By dotted path, as in model.safetensors."""
        return dict(zip(self.model.names, self._params, strict=True))

    def predict(self, data: Any, keep: Sequence[str] = ()) -> Any:
        """`prediction` and the probabilities for each row, in order, after the columns in `keep`.

        pandas and Polars data give a frame of their kind, and files and Arrow data an Arrow table.
        One row as a dict gives a dict, which is the quickest; a list of such rows gives a list.
        """
        if isinstance(data, Mapping):
            return self._records([data], keep)[0]
        if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
            return self._records(data, keep)
        import pyarrow as pa

        table = pa.concat_tables(self.predictions(data, keep), promote_options="permissive")
        libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
        if "pandas" in libraries:
            return table.to_pandas().set_axis(data.index)
        if "polars" in libraries:
            import polars

            return polars.from_arrow(table)
        return table

    def predictions(self, source: Any, keep: Sequence[str] = ()) -> Iterator[pa.Table]:
        """What `predict` returns, a piece at a time, so that a file of any size takes little memory."""
        nothing = self.encoder.outputs(np.zeros((0, self.encoder.schema.outputs)))
        keep = _checked(keep, nothing.column_names)
        empty = True
        for rows, kept in encoding.batches(self.encoder, source, labelled=False, keep=keep):
            empty = False
            yield _after(kept, self.encoder.outputs(self._scorer.outputs(self._params, rows)))
        if empty:
            yield _after({name: [] for name in keep}, nothing)

    def evaluate(self, data: Any) -> dict[str, float]:
        """The loss and the task's metrics, on the rows of a file or a frame that have a target."""
        tally = Tally()
        for rows, _ in encoding.batches(self.encoder, data, labelled=True):
            self._scorer.tally(self._params, rows, range(len(rows)), into=tally)
        if not tally.sums:
            raise InputError(f"There is no row to score: none has a value of {self.encoder.schema.target!r}.")
        return metrics([tally], self.model.task, self.encoder.target_scale)

    def _records(self, records: list[Any], keep: Sequence[str]) -> list[dict[str, Any]]:
        found = self.encoder.output_records(self._scorer.outputs(self._params, self.encoder.encode_records(records)))
        if not keep or not found:
            return found
        keep = _checked(keep, list(found[0]))
        return [{name: record.get(name) for name in keep} | own for record, own in zip(records, found, strict=True)]


def _checked(keep: Sequence[str], outputs: list[str]) -> list[str]:
    keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    if clashes := set(keep) & set(outputs):
        raise InputError(f"Cannot keep the column {min(clashes)!r}, since an output has that name. Rename it.")
    return keep


def _after(kept: Any, outputs: pa.Table) -> pa.Table:
    import pyarrow as pa

    kept = pa.table(kept)
    return pa.table([*kept.columns, *outputs.columns], kept.column_names + outputs.column_names)


def load(folder: Folder) -> Predictor:
    """The model that a run saved in `folder`."""
    model = load_model(folder)
    return Predictor(model, load_parameters(folder, model), load_encoder(folder))
