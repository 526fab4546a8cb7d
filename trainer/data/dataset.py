"""The training, validation and test rows of a config, encoded once into the cache."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trainer.config.data import DataConfig, Split
from trainer.data.cache import Entry
from trainer.data.encoder import Encoder
from trainer.data.fit.labels import find_spelling
from trainer.data.fit.survey import Findings, Survey
from trainer.data.labelled import LabelledRows
from trainer.data.parallel import in_order
from trainer.data.read import Chunk, Progress, Source
from trainer.data.roles import Roles
from trainer.data.rows import Rows
from trainer.data.split import as_split, hold_out
from trainer.data.store import RowWriter, StoredRows
from trainer.data.summary import ColumnSummary
from trainer.errors import InputError

FEW_HELD_OUT = 20


@dataclass(frozen=True)
class Dataset:
    """The cache keeps the rows for as long as this object, or one of its handles, lives in this process."""

    encoder: Encoder
    fingerprint: str  # of the training and validation rows as encoded, wherever and however they were stored
    notes: list[str]
    columns: list[ColumnSummary]
    train: StoredRows
    validation: StoredRows | None
    test: StoredRows | None


def check_sources(data: DataConfig) -> None:
    """Raises for a wrong path or header, having read only the top of each file. Frames are left to `prepare`."""
    sources = _sources(data)
    if all(source.frame is None for source in sources.values()):
        _check(sources, data)


def prepare(
    data: DataConfig, *, seed: int, precision: Any, encoder: Encoder | None = None, progress: Progress | None = None
) -> Dataset:
    """With an `encoder`, nothing is fitted."""
    precision, sources = np.dtype(precision).name, _sources(data)
    if encoder is not None:
        spelling = replace(encoder.target.spelling, name=data.target, labels=dict(data.labels))
        target = replace(encoder.target, spelling=spelling)
        encoder = replace(encoder, target=target, weight=data.weight, precision=precision, dialect=data.dialect())

    entry = Entry(_key(sources, data, seed, precision, encoder))
    built = entry.manifest(lambda folder: _build(folder, sources, data, seed, precision, encoder, progress))
    encoder = Encoder.load(entry.folder / "encoder.json")
    stored = {
        name: StoredRows(entry.folder / name, arrays, list(encoder.schema.bags), entry)
        for name, arrays in built["splits"].items()
    }
    columns = [ColumnSummary(**column) for column in built["columns"]]
    train, validation, test = stored["train"], stored.get("validation"), stored.get("test")
    return Dataset(encoder, built["fingerprint"], built["notes"], columns, train, validation, test)


def survey(data: DataConfig, seed: int = 0, progress: Progress | None = None) -> Findings:
    """What `prepare` would fit, with nothing written."""
    sources = _sources(data)
    _check(sources, data)
    findings = Survey(_training_rows(sources["train"], data, seed, None, progress), data).run("float32")
    return replace(findings, notes=[*findings.notes, *sources["train"].notes])


def _sources(data: DataConfig) -> dict[str, Source]:
    given = {"train": data.train, "validation": data.validation, "test": data.test}
    request = Roles(data).request()
    return {
        name: Source(source, request)
        for name, source in given.items()
        if source is not None and not isinstance(source, float | Split)
    }


def _check(sources: dict[str, Source], data: DataConfig) -> None:
    Roles(data).check(sources["train"])
    for source in sources.values():
        source.require([data.target], "data.target")


def _key(
    sources: dict[str, Source], data: DataConfig, seed: int, precision: str, encoder: Encoder | None
) -> str | None:
    """Names all that the encoded rows depend on. Frames have no such name."""
    if any(source.frame is not None for source in sources.values()):
        return None
    files = {name: source.files for name, source in sources.items()}
    inputs = (_code_digest(), files, data, as_split(data.validation) and seed, precision, encoder and encoder.to_json())
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]


@cache
def _code_digest() -> str:
    """Another release may encode differently, so it gets entries of its own."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).hexdigest()


def _training_rows(
    source: Source, data: DataConfig, seed: int, encoder: Encoder | None, progress: Progress | None
) -> LabelledRows:
    if (first := source.first_chunk([data.target])) is None:
        raise InputError(f"{source.name} has no rows.")
    spelling = encoder.target.spelling if encoder else find_spelling(first.cells(data.target), data)
    rows = LabelledRows(source, spelling, progress)
    rows.hold_out = hold_out(data, seed, rows.scan)
    return rows


def _build(
    folder: Path,
    sources: dict[str, Source],
    data: DataConfig,
    seed: int,
    precision: str,
    encoder: Encoder | None,
    progress: Progress | None,
) -> dict[str, Any]:
    _check(sources, data)
    rows = _training_rows(sources["train"], data, seed, encoder, progress)
    findings = Findings(encoder, [], []) if encoder else Survey(rows, data).run(precision)
    encoder, notes = findings.encoder, list(findings.notes)

    writers = {name: RowWriter(folder / name) for name in ("train", "validation", "test")}
    for name, source in reversed(sources.items()):  # a mistake in a small test file shows before the long wait
        source.require(encoder.inputs, "the model needs it")
        labelled = rows if name == "train" else LabelledRows(source, rows.spelling, progress)
        splitting = Roles(data).splitting if name == "train" else []
        _encode(labelled, encoder, splitting, writers[name], writers["validation"])
        notes += source.notes
        if count := labelled.unlabelled:
            notes.append(f"{source.name}: left out {count:,} row{'s' * (count > 1)} with no value for the target.")
    if as_split(data.validation) and (held := writers["validation"].rows) < FEW_HELD_OUT:
        chosen = (
            f"The saved model is chosen by only {held} held-out row{'s' * (held > 1)}. data.validation=0 fits them all."
        )
        notes.append(chosen if held else "There are too few rows to hold any out for validation.")
    if not writers["train"].rows:
        raise InputError("data.validation leaves no rows for training.")

    pa.default_memory_pool().release_unused()  # for training, which would not reuse it
    encoder.save(folder / "encoder.json")
    # Checkpoints hold the fingerprint, so the same rows must give the same one in every release.
    # Their best loss is of the validation rows, which count too where they do not follow from the same files.
    marked = [writers[name] for name in ("train", "validation") if name in sources]
    content = [part for writer in marked for part in (writer.arrays, writer.checksums)]
    return {
        "fingerprint": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32],
        "notes": notes,
        "columns": list(map(asdict, findings.columns)),
        "splits": {name: writer.arrays for name, writer in writers.items() if writer.rows},
    }


def _encode(rows: LabelledRows, encoder: Encoder, splitting: list[str], kept: RowWriter, held_out: RowWriter) -> None:
    weight = [name for name in [encoder.weight] if name in rows.source.names]
    if weight:
        rows.source.require(weight, "data.weight")

    def encode(part: tuple[Chunk, int, np.ndarray]) -> tuple[Rows, Rows | None]:
        chunk, _, held = part
        encoded = encoder.encode(chunk, labelled=True, weighted=bool(weight))
        return (encoded.filter(~held), encoded.filter(held)) if held.any() else (encoded, None)

    total = 0.0
    for ours, others in in_order(encode, rows.split([*encoder.inputs, *weight, *splitting], "Encoding the data")):
        kept.append(ours)
        if others is not None:
            held_out.append(others)
        total += len(ours) if ours.weight is None else float(ours.weight.sum())
    if weight and not total:
        raise InputError(f"{rows.source.name}: every row has the weight 0 (data.weight).")
