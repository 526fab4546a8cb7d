"""What a run's folder says about it, whether it is running or has ended."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from trainer.errors import InputError
from trainer.monitor.files import read_lines
from trainer.monitor.status import ENDED, FORMAT

SILENT_SECONDS = 60


@dataclass
class Record:
    folder: Path
    config: str
    status: dict[str, Any]
    summary: dict[str, Any]
    # Records of the timeline, without those of steps that a fault undid.
    progress: list[dict[str, Any]] = field(default_factory=list)
    validation: list[dict[str, Any]] = field(default_factory=list)
    restarts: list[dict[str, Any]] = field(default_factory=list)

    @property
    def state(self) -> str:
        killed = self.status["state"] not in ENDED and self.status["updated"] < time.time() - SILENT_SECONDS
        return "lost" if killed else self.status["state"]

    @property
    def settings(self) -> dict[str, Any]:
        """The config by dotted key."""
        flat: dict[str, Any] = {}
        for name, value in (yaml.safe_load(self.config) or {}).items():
            flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
        return flat


def read(folder: Path) -> list[Record]:
    """The run in a folder, or a sweep's runs with the best first."""
    try:
        if (folder / "status.json").exists():
            return [_read_run(folder)]
        if (folder / "sweep.json").exists():
            members = [folder / Path(each["folder"]).name for each in _json(folder / "sweep.json")["trials"]]
        else:
            members = sorted(folder.glob("*"))
        if records := [_read_run(member) for member in members if (member / "status.json").exists()]:
            return records
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"A file in {folder} is damaged ({type(error).__name__}: {error}).") from None
    raise InputError(f"{folder} is not the folder of a run or a sweep. For a job, `shardgrad fetch` it first.")


def _read_run(folder: Path) -> Record:
    status, config = _json(folder / "status.json"), folder / "config.yaml"
    if status["format"] > FORMAT:
        raise InputError(f"{folder} was written by a newer shardgrad. Upgrade to read it.")
    ended = status["state"] in ENDED and (folder / "summary.json").exists()
    summary = _json(folder / "summary.json") if ended else {}
    record = Record(folder, config.read_text(encoding="utf-8") if config.exists() else "", status, summary)
    series = {"progress": record.progress, "validation": record.validation, "restart": record.restarts}
    for line, _ in read_lines(folder / "timeline.jsonl"):
        if line["kind"] == "start":
            for kept in (record.progress, record.validation):
                kept[:] = [each for each in kept if each["step"] <= line["step"]]
        elif line["kind"] in series:
            series[line["kind"]].append(line)
    return record


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())
