"""The benchmark's command line."""

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from cyclopts import App, Parameter
from cyclopts.types import PositiveFloat, PositiveInt
from cyclopts.validators import Number

from benchmarks.training import data, machine, measure
from benchmarks.training.job import Job
from benchmarks.training.report import Result, Results, markdown
from benchmarks.training.systems import SYSTEMS, WIDE_SYSTEMS, missing
from benchmarks.training.workloads import MAIN, WIDE, WORKLOADS, Workload

WorkloadName = Literal[*WORKLOADS]  # type: ignore[valid-type]
SystemName = Literal[SYSTEMS]  # type: ignore[valid-type]

app = App(name="python -m benchmarks.training", version_flags=[])


@app.default
def main(
    *workloads: WorkloadName,
    systems: Annotated[tuple[SystemName, ...], Parameter(consume_multiple=True, negative="")] = (),
    wide: bool = False,
    repeats: PositiveInt = 3,
    seconds: PositiveFloat = 3,
    scale: Annotated[float, Parameter(validator=Number(gte=0.05))] = 1,
    memory: bool = True,
    folder: Path | None = None,
    json_file: Annotated[Path | None, Parameter(name="--json")] = None,
    chart: Path | None = None,
) -> int:
    """Times shardgrad beside its peers on two cores, one system at a time, and prints Markdown tables.

    Parameters
    ----------
    workloads
        What to train; by default the four main workloads.
    systems
        What to train it with. `jax` makes a call for each step, `jax-scan` compiles many steps into one call.
    wide
        Train the other shapes, optimizers and models instead, beside PyTorch alone.
    repeats
        Timed runs of each system; the best counts.
    seconds
        How long a peer is timed, after its warm-up. shardgrad is timed over all of the workload's epochs.
    scale
        Multiplies the number of rows.
    memory
        Measure peak memory, in one more run of each system.
    folder
        Where to keep the data and shardgrad's configs; by default they are temporary.
    json_file
        Also write every measurement to this file.
    chart
        Also draw the speeds in this SVG file.
    """
    machine.keep_to_cores()
    chosen = [WORKLOADS[name] for name in workloads] or (WIDE if wide else MAIN)
    known = SYSTEMS if all(workload in MAIN for workload in chosen) else WIDE_SYSTEMS
    installed = [system for system in systems or known if system in known and _is_installed(system)]
    peak_flops = machine.peak_flops()
    results: Results = {}
    for name in (workload.name for workload in chosen):
        with TemporaryDirectory() as scratch:
            rows = (folder or Path(scratch)).resolve() / name
            data.write(WORKLOADS[name], scale, rows)
            results[name] = _compare(WORKLOADS[name], rows, installed, repeats, seconds, memory)
        peak_flops = max(peak_flops, machine.peak_flops())  # a busy moment must not flatter our share
    print(markdown(results, peak_flops))
    if json_file:
        versions = {d.name: d.version for d in distributions() if d.name in {"shardgrad", "torch", "jax", "ray"}}
        setting = {"platform": platform.platform(), "versions": versions, "scale": scale, "peak_flops": peak_flops}
        json_file.write_text(json.dumps(setting | {"results": results}, default=asdict, indent=2))
    if chart:
        from benchmarks import charts

        best = {name: {x: y.best.samples_per_second for x, y in column.items()} for name, column in results.items()}
        charts.speeds(best, chart)
    return int(any(result.error for column in results.values() for result in column.values()))


def _is_installed(system: str) -> bool:
    if packages := missing(system):
        _say(f"Skipping {system}: it needs {', '.join(packages)} (pip install -e '.[peers]').")
    return not packages


def _compare(
    workload: Workload, rows: Path, systems: Sequence[str], repeats: int, seconds: float, memory: bool
) -> dict[str, Result]:
    """The systems take turns, so that a slow spell of the machine does not fall on one alone."""
    results = {system: Result() for system in systems}
    for timed in [False] * memory + [True] * repeats:
        for system, result in results.items():
            if result.error:
                continue
            with TemporaryDirectory() as scratch:
                job = Job(workload, rows, Path(scratch) / "run", seconds)
                try:
                    if timed:
                        result.timings.append(measure.timing(system, job))
                        _say(f"{workload.name}, {system}: {result.timings[-1].samples_per_second:,.0f} samples/s")
                    else:
                        result.peak_bytes = measure.peak_memory(system, job)
                except measure.RunFailed as error:
                    result.error = str(error)
                    _say(f"{workload.name}, {system}: {error}")
    return results


def _say(message: str) -> None:
    print(message, file=sys.stderr)


if __name__ == "__main__":
    app()
