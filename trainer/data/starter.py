"""The commented config that `shardgrad init` prints."""

import os
import re
import sys
from collections.abc import Sequence

import yaml

from trainer.config.data import Dialect
from trainer.config.load import load
from trainer.data.dataset import survey
from trainer.data.encodings import Datetime, Vector
from trainer.data.read import Progress
from trainer.data.roles import Roles
from trainer.data.summary import ColumnSummary
from trainer.errors import InputError

SETTLING = re.compile(rf"data\.({'|'.join(Dialect.model_fields)}|labels|task|positive|ignore|features)\b")


def starter_config(
    path: str | os.PathLike[str], target: str, overrides: Sequence[str] = (), progress: Progress | None = None
) -> str:
    """Trains as a config with only the file and the target would, with each column's type there to be changed.

    `overrides`, such as "data.columns=[a, b]", settle what the file leaves open, and are written into the config.
    """
    data = load({"data": {"train": path, "target": target}}, overrides).data
    if others := [each for each in overrides if not SETTLING.match(each)]:
        raise InputError(f"{others[0]}: `init` takes only the keys under `data` that say how to read the file.")
    findings = survey(data, progress=progress)
    encoder = findings.encoder
    lines = ["# Train with: shardgrad train THIS_FILE. Paths are relative to this file."]
    lines += [f"# {_one_line(note)}" for note in findings.notes if not note.startswith("The task")]
    lines += ["data:", f"  train: {_scalar(os.fspath(path))}", f"  target: {_scalar(target)}"]
    given = data.model_dump(include=data.model_fields_set & {*Dialect.model_fields, "labels"})
    lines += [f"  {key}: {_scalar(value)}" for key, value in given.items()]
    lines.append(f"  task: {encoder.schema.task}  # binary | multiclass | regression")
    if encoder.schema.task == "binary":
        lines.append(f"  positive: {_scalar(encoder.classes[-1])}  # the other is {_scalar(encoder.classes[0])}")
    lines.append("  validation: 0.1  # or files, {last: 0.1, by: COLUMN} or {fraction: 0.1, group: COLUMN}")

    if left_out := [column for column in findings.columns if column.left_out]:
        lines.append("  ignore:")
        lines += [f"    - {_scalar(column.name)}  # {column.left_out}" for column in left_out]
    lines.append("  features:  # numeric | categorical | hashed | text | datetime | vector | list")
    summaries = {column.name: column for column in findings.columns}
    for encoding in encoder.columns:
        options: dict[str, object] = {"type": encoding.type}
        if isinstance(encoding, Vector):
            options["shape"] = encoding.shape
        elif isinstance(encoding, Datetime) and encoding.format:
            options["format"] = encoding.format
        elif hasattr(encoding, "buckets"):
            options["buckets"] = encoding.buckets
        if feature := Roles(data).feature(encoding.name):
            options |= feature.model_dump(exclude_none=True)
        entry = f"{_scalar(encoding.name)}: {_scalar(options if len(options) > 1 else encoding.type)}"
        lines.append(f"    {'# ' * (encoding.type == 'sparse')}{entry}{_remark(summaries[encoding.name])}")
    lines += ["model:", "  type: mlp  # linear | mlp | fm | deepfm | dcn | cnn | python"]
    return "\n".join(lines) + "\n"


def _remark(column: ColumnSummary) -> str:
    facts = [f"{max(column.missing, 0.001):.1%} missing" if column.missing else "none missing"]
    if column.distinct is not None:
        facts.append(f"{'' if column.distinct_is_exact else 'over '}{column.distinct:,} distinct")
    return "  # " + ", ".join(facts + ["gives the target away"] * column.gives_target_away)


def _scalar(value: object) -> str:
    """YAML on one line, whatever a user's text holds."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text = yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=sys.maxsize)
    return text.strip()[1:-1]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
