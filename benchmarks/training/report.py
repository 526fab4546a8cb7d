"""The results, as Markdown tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.training.measure import Timing
from benchmarks.training.systems import OURS
from benchmarks.training.workloads import CORES, MAIN


@dataclass
class Result:
    """What one system did on one workload."""

    timings: list[Timing] = field(default_factory=list)
    peak_bytes: int | None = None
    error: str | None = None

    @property
    def best(self) -> Timing:
        return max(self.timings, key=lambda timing: timing.samples_per_second)


Results = dict[str, dict[str, Result]]  # by workload, then by system
Rows = dict[str, list[str]]  # a label, and a cell for each workload


def markdown(results: Results, peak_flops: float) -> str:
    limits = {workload.name: peak_flops / workload.flops for workload in MAIN}
    limit_label = f"limit: matrix products alone, {peak_flops / 1e9:.0f} GFLOP/s on {CORES} cores"
    speed = _rows(results, lambda result: _thousands(result.best.samples_per_second))
    speed[limit_label] = [_thousands(limits[name]) if name in limits else "" for name in results]
    tables = {
        "thousands of samples a second": speed,
        f"{OURS}'s speed": _ratios(results, limits),
        "final loss (samples trained on)": _rows(results, _loss),
        "seconds from launch to first step": _rows(results, _launch),
        "peak memory, MB": _rows(
            results, lambda result: f"{result.peak_bytes / 1e6:,.0f}" if result.peak_bytes else ""
        ),
    }
    filled = {title: rows for title, rows in tables.items() if any(map(any, rows.values()))}
    return "\n\n".join(_table([title, *results], rows) for title, rows in filled.items())


def _rows(results: Results, cell: Callable[[Result], str]) -> Rows:
    rows: Rows = {}
    for column in results.values():
        for system, result in column.items():
            rows.setdefault(system, []).append("failed" if result.error else cell(result))
    return rows


def _ratios(results: Results, limits: dict[str, float]) -> Rows:
    rows: Rows = {}
    for workload, column in results.items():
        speeds = {system: result.best.samples_per_second for system, result in column.items() if not result.error}
        ours = speeds.get(OURS)
        for peer in column:
            if peer != OURS:
                theirs = speeds.get(peer)
                rows.setdefault(f"times {peer}", []).append(f"{ours / theirs:.2f}" if ours and theirs else "")
        share = f"{ours / limits[workload]:.0%}" if ours and workload in limits else ""
        rows.setdefault("share of the limit", []).append(share)
    return rows


def _thousands(samples: float) -> str:
    return f"{samples / 1e3:,.1f}"


def _loss(result: Result) -> str:
    return f"{result.best.loss:.3f} ({result.best.samples / 1e6:.2f}M)"


def _launch(result: Result) -> str:
    return f"{min(timing.launch_seconds for timing in result.timings):.1f}"


def _table(header: list[str], rows: Rows) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = [header, rule, *([label, *cells] for label, cells in rows.items() if any(cells))]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
