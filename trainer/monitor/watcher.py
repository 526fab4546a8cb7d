"""Feeds a run's events to all its monitors."""

import contextlib
import json
import os
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path

from trainer import events
from trainer.atomic import replace_text
from trainer.config import Config, MetricsConfig
from trainer.errors import RunError
from trainer.monitor import exporter, files, metrics
from trainer.monitor.display import display
from trainer.monitor.history import History
from trainer.monitor.state import RunState
from trainer.monitor.timeline import Timeline

STATUS_SECONDS = 1


@contextlib.contextmanager
def watch(config: Config, folder: Path, *, show: bool) -> Iterator[events.Observer]:
    """The observer of the run in `folder`. An exception that ends the run before `Ended` is recorded as its end."""
    state, lock = RunState(_run_id(config, folder), config.name), threading.Lock()
    registry = metrics.registry_of(metrics.RunCollector(state, lock))
    writing, done = threading.Lock(), threading.Event()

    def write_status() -> None:
        with writing, contextlib.suppress(OSError):  # the next one may succeed
            with lock:
                status = state.status()
            replace_text(folder / "status.json", files.to_json(status, indent=2) + "\n")
            exporter.publish(state.run, registry)

    def keep_writing_status() -> None:
        while not done.wait(STATUS_SECONDS):
            write_status()

    def observe(event: events.Event) -> None:
        with lock:
            state.update(event)
        try:
            for monitor in monitors:
                monitor(event)
        except OSError as error:
            if not isinstance(event, events.Ended):
                raise RunError(f"Cannot write to {folder}: {error.strerror}.") from None
        if isinstance(event, events.Started | events.Recovering | events.Ended):
            write_status()

    with contextlib.ExitStack() as stack:
        host, port = config.metrics.host, config.metrics.port
        is_default = port == MetricsConfig().port
        state.metrics_url = stack.enter_context(metrics.serve(registry, host, port, or_any_port=is_default))
        monitors: list[events.Observer] = [
            stack.enter_context(contextlib.closing(History(folder / "history.jsonl"))),
            stack.enter_context(contextlib.closing(Timeline(folder / "timeline.jsonl", state))),
        ]
        if show:
            monitors.append(stack.enter_context(contextlib.closing(display(state))))
        write_status()
        writer = threading.Thread(target=keep_writing_status, name="shardgrad-status", daemon=True)
        writer.start()
        stack.callback(writer.join)
        stack.callback(done.set)
        try:
            yield observe
        except BaseException as error:
            if state.state in ("starting", "running"):
                failed = isinstance(error, Exception)
                observe(events.Ended("failed", {}, str(error)) if failed else events.Ended("stopped", {}))
            raise


def _run_id(config: Config, folder: Path) -> str:
    """A run keeps its id when it is resumed. That of a submitted run is its job's."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        return json.loads((folder / "status.json").read_bytes())["run"]
    return os.environ.get("SHARDGRAD_JOB") or f"{config.name}-{secrets.token_hex(3)}"
