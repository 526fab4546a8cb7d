"""The shape of status.json, for those who write it and those who read it."""

import time
from typing import Any

FORMAT = 1
ENDED = ("finished", "stopped", "failed")
FIELDS: dict[str, Any] = {
    "state": "starting",
    "activity": None,
    "error": None,
    "step": 0,
    "total_steps": None,
    "epoch": 0,
    "samples": 0,
    "seconds": 0.0,
    "samples_per_second": None,
    "seconds_left": None,
    "loss": None,
    "validation": {},
    "restarts": 0,
    "metrics_url": None,
    "processes": [],
}


def blank_status(run: str, name: str) -> dict[str, Any]:
    return {"format": FORMAT, "run": run, "name": name, **FIELDS, "updated": time.time()}
