"""A run's Prometheus metrics. They are worked out from its state at each scrape, so training pays nothing for them."""

import contextlib
import socket
from collections.abc import Iterable, Iterator
from threading import Lock

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from trainer.errors import InputError
from trainer.monitor.state import RunState

STATES = ("starting", "running", "finished", "stopped", "failed")
STALENESS_BUCKETS = (0, 1, 2, 4, 8, 16, 32, 64, 128)
Series = Iterable[tuple[list[str], float | None]]


class RunCollector(Collector):
    def __init__(self, state: RunState, lock: Lock) -> None:
        self._state, self._lock = state, lock

    def collect(self) -> list[Metric]:
        with self._lock:
            return list(self._families(self._state))

    def _families(self, state: RunState) -> Iterator[Metric]:
        for name, text, value in [
            ("train_loss", "The mean loss of the latest steps.", state.loss),
            ("learning_rate", "The learning rate of the latest step.", state.learning_rate),
            ("gradient_norm", "The root mean square of the latest steps' norms, before clipping.", state.gradient_norm),
            ("workers", "Workers that are training.", state.workers),
            ("planned_steps", "The step at which the run ends, unless it stops early.", state.total_steps),
            ("samples_per_second", "Recent throughput; at the end, the whole run's.", state.samples_per_second),
            ("start_timestamp_seconds", "When the run was started or resumed.", state.started_at),
            ("progress_timestamp_seconds", "When steps were last reported.", state.advanced_at),
            ("checkpoint_timestamp_seconds", "The last checkpoint's time, or 0.", state.checkpointed_at or 0),
            ("steps_total", "Updates applied. Those replayed after a fault count once.", state.counted_steps),
            ("samples_total", "Rows in applied updates. Those replayed count once.", state.counted_samples),
            ("restarts_total", "Recoveries from a lost worker or server.", state.restarts),
        ]:  # fmt: skip
            yield self._family(name, text, [], [([], value)])
        states = [([each], float(each == state.state)) for each in STATES]
        yield self._family("state", "1 for the state that the run is in.", ["state"], states)
        scores = [([metric], value) for metric, value in state.validation.items()]
        yield self._family("validation_metric", "The latest scores on the validation rows.", ["metric"], scores)
        times = [
            ([str(worker), phase], seconds)
            for worker, phases in enumerate(state.worker_seconds)
            for phase, seconds in phases.items()
        ]
        yield self._family("worker_seconds_total", "Each worker's time by phase.", ["worker", "phase"], times)

        ages = state.staleness
        buckets = [(f"{most}.0", sum(n for age, n in ages.items() if age <= most)) for most in STALENESS_BUCKETS]
        histogram = HistogramMetricFamily(
            "shardgrad_gradient_staleness", "How many updates old each applied gradient was.", labels=["run"]
        )
        histogram.add_metric([state.run], [*buckets, ("+Inf", ages.total())], sum(age * n for age, n in ages.items()))
        yield histogram

    def _family(self, name: str, text: str, labels: list[str], series: Series) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"shardgrad_{name}", text, labels=["run", *labels])
        for values, number in series:
            if number is not None:
                family.add_metric([self._state.run, *values], number)
        return family


def registry_of(collector: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(collector)
    return registry


@contextlib.contextmanager
def serve(registry: CollectorRegistry, host: str, port: int, *, or_any_port: bool) -> Iterator[str]:
    """Serves a registry, and gives its URL."""
    for candidate in [port, 0] if or_any_port else [port]:
        try:
            server, _ = start_http_server(candidate, host, registry)
            break
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", error)
    else:
        raise InputError(
            f"Cannot serve metrics on {host}, port {port}: {reason}. Choose another host or port (0 for any)."
        )
    try:
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        yield f"http://{name}:{server.server_port}/metrics"
    finally:
        with contextlib.suppress(OSError):
            server.socket.shutdown(socket.SHUT_RDWR)  # wakes the server, which otherwise looks up twice a second
        server.shutdown()
        server.server_close()
