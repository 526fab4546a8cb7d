"""One endpoint for all the runs of a host, so that Prometheus needs one target and misses no short run.

Runs publish their metrics as files, and the last file of each is served for some minutes after its end.
"""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from trainer.atomic import replace_text
from trainer.monitor import files, metrics

PORT = 9463
KEEP_SECONDS = 600


def publish(run: str, registry: CollectorRegistry) -> None:
    """Does nothing on a host where no exporter runs."""
    if _folder().is_dir():
        name = hashlib.sha256(run.encode()).hexdigest()[:16]
        replace_text(_folder() / f"{name}.prom", generate_latest(registry).decode())


@contextlib.contextmanager
def export(host: str, port: int, *, or_any_port: bool = False) -> Iterator[str]:
    """Serves what is published, and gives the URL."""
    with metrics.serve(metrics.registry_of(_Published()), host, port, or_any_port=or_any_port) as url:
        _folder().mkdir(parents=True, exist_ok=True)
        try:
            yield url
        finally:
            for path in _folder().glob("*.prom"):
                path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                _folder().rmdir()


def _folder() -> Path:
    return files.home() / "metrics"


class _Published(Collector):
    def collect(self) -> list[Metric]:
        merged: dict[str, Metric] = {}
        for path in sorted(_folder().glob("*.prom")):
            with contextlib.suppress(OSError, ValueError):  # one run's file hides no other's
                if path.stat().st_mtime < time.time() - KEEP_SECONDS:
                    path.unlink()
                    continue
                for family in text_string_to_metric_families(path.read_text(encoding="utf-8")):
                    if merged.setdefault(family.name, family) is not family:
                        merged[family.name].samples += family.samples
        return list(merged.values())
