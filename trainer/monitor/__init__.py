"""Observers of a run's events: the progress bar, status.json, history.jsonl, the timeline and Prometheus."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.monitor.watcher import watch

__all__ = ["watch"]


def __getattr__(name: str) -> Any:
    """Commands that only read a status do not pay for importing the config's schema."""
    if name != "watch":
        raise AttributeError(name)
    from trainer.monitor.watcher import watch

    return watch
