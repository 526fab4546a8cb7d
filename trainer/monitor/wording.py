"""Numbers and progress as people read them, the same in the bar, in job listings and in reports."""

from collections.abc import Mapping
from typing import Any


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 60:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def scores(metrics: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {number(value)}" for name, value in metrics.items())


def progress(status: Mapping[str, Any]) -> str:
    """One line from the fields of status.json."""
    parts = [f"epoch {status['epoch']}"]
    if status["loss"] is not None:
        parts.append(f"loss {number(status['loss'])}")
    if status["validation"]:
        parts.append(f"validation {number(status['validation'].get('loss'))}")
    if status["samples_per_second"]:
        parts.append(f"{status['samples_per_second']:,.0f} rows/s")
    if status["seconds_left"]:
        parts.append(f"{duration(status['seconds_left'])} left")
    return "  ".join(parts)
