"""How the monitors' files are written and read, and where those of a whole host are kept."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs


def home() -> Path:
    """Holds what outlives a command on this host: jobs' run folders, published metrics, the state of `up`."""
    return Path(os.environ.get("SHARDGRAD_HOME") or platformdirs.user_data_dir("shardgrad")).absolute()


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_finite(value), indent=indent)


def read_lines(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each record of a JSON Lines file with the offset of its end, up to a line that a kill cut off."""
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError:
                    return
                if line.endswith(b"\n"):
                    yield record, file.tell()


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
