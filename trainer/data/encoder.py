"""The fitted way from a user's columns to `Rows`, which is saved with the model."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, TypeAdapter

from trainer.config.data import Dialect
from trainer.data.cells import Cells
from trainer.data.encodings import AnyEncoding, Datetime, Encoded, Numeric
from trainer.data.read import Chunk
from trainer.data.records import Record, RecordEncoder
from trainer.data.rows import Bags, Rows, Schema, Span
from trainer.data.target import Target
from trainer.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Encoder:
    columns: list[Annotated[AnyEncoding, Field(discriminator="type")]]
    target: Target
    weight: str | None
    rows: int  # that it was fitted on
    precision: Literal["float32", "float64"]
    dialect: Dialect

    @property
    def classes(self) -> list[str]:
        return self.target.classes

    @property
    def target_scale(self) -> float:
        return self.target.scale

    @property
    def target_shift(self) -> float:
        return self.target.shift

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs."""
        return [column.name for column in self.columns]

    @cached_property
    def schema(self) -> Schema:
        shapes = {name: shape for column in self.columns for name, shape in column.numbers().items()}
        numbers, start = {}, 0
        for name, shape in sorted(shapes.items(), key=lambda item: item[1] != ()):
            numbers[name], start = Span(start, shape), start + math.prod(shape)
        plain = [column.trend if isinstance(column, Datetime) else column for column in self.columns]
        quantiles = {column.name: column.quantiles for column in plain if isinstance(column, Numeric)}
        binned = [name for name, span in numbers.items() if not span.shape] if any(quantiles.values()) else []
        return Schema(
            task=self.target.task,
            target=self.target.spelling.name,
            outputs=len(self.classes) if self.target.task == "multiclass" else 1,
            rows=self.rows,
            numbers=numbers,
            categories={name: size for column in self.columns for name, size in column.categories().items()},
            bags={name: size for column in self.columns for name, size in column.bags().items()},
            quantiles={name: quantiles.get(name, [0.0, 1.0]) for name in binned},  # the rest mark missing values
        )

    def encode(self, chunk: Chunk, *, labelled: bool, weighted: bool = False) -> Rows:
        """With `labelled`, every row must have a target."""
        schema, count = self.schema, len(chunk)
        plain = sum(not span.shape for span in schema.numbers.values())
        numbers = np.empty((count, schema.width), self.precision)
        # Columns are gathered as rows and turned once, which is far kinder to the processor's cache.
        turned = np.empty((plain, count), self.precision)
        places: dict[str, np.ndarray] = {
            name: numbers[:, start : start + math.prod(shape)] if shape else turned[start]
            for name, (start, shape) in schema.numbers.items()
        }
        categories = np.empty((len(schema.categories), count), np.int32)
        places |= zip(schema.categories, categories, strict=True)
        bags = {}
        for column in self.columns:
            cells = chunk.cells(column.name)
            try:
                with np.errstate(over="raise"):
                    encoded: Encoded = column.encode(cells)
                    for name, values in encoded.items():
                        if isinstance(values, Bags):
                            bags[name] = values._replace(values=values.values.astype(self.precision))
                        else:
                            places[name][...] = values
            except FloatingPointError:
                raise self._too_large(cells) from None
        numbers[:, :plain] = turned.T

        target = self.target.encode(chunk.cells(schema.target), self.precision) if labelled else None
        weight = _weights(chunk.cells(str(self.weight))).astype(self.precision) if weighted else None
        return Rows(numbers, np.ascontiguousarray(categories.T), bags, target, weight)

    def _too_large(self, cells: Cells) -> InputError:
        problem = f"too large for {self.precision}. Correct it, or list it in data.missing."
        if pa.types.is_nested(cells.array.type) or len(cells.parsed.words):
            return InputError(f"{cells.place(0)} or below, column {cells.name!r}: a number is {problem}")
        return cells.error(int(np.nanargmax(np.abs(cells.parsed.values))), f"is {problem}")

    def outputs(self, raw: np.ndarray) -> pa.Table:
        """The columns that users get, from a model's logits or encoded values."""
        return self.target.outputs(raw)

    def encode_records(self, records: Sequence[Record]) -> Rows:
        """Unlabelled rows from dicts of Python values, quickly where there are few."""
        return self._record_encoder(records)

    @cached_property
    def _record_encoder(self) -> RecordEncoder:
        return RecordEncoder(self)

    def output_records(self, raw: np.ndarray) -> list[dict[str, Any]]:
        """`outputs` as a dict for each row."""
        return self.target.output_records(raw)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **_adapter().dump_python(self, mode="json")})

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_json())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Encoder":
        try:
            saved = json.loads(Path(path).read_bytes())
            version = saved.pop("version")
            if version <= FORMAT_VERSION:
                return _adapter().validate_python(saved)
        except OSError as error:
            raise InputError(f"Cannot read the encoder {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"The encoder {path} is damaged.") from None
        raise InputError(f"{path} has format version {version}, which needs a newer shardgrad.")


@cache
def _adapter() -> TypeAdapter[Encoder]:
    return TypeAdapter(Encoder)


def _weights(cells: Cells) -> np.ndarray:
    weights = cells.numbers()
    if not (valid := (weights >= 0) & (weights < 1e30)).all():
        raise cells.error(int(valid.argmin()), "is not a weight. Every row needs one of zero or more (data.weight).")
    return weights
