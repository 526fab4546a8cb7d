"""The layout of the report."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

from trainer.monitor.report import charts
from trainer.monitor.report.charts import Line
from trainer.monitor.report.record import Record, read
from trainer.monitor.wording import duration, number

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
OWN_TO_EACH_RUN = ("name", "output", "cluster.address", "metrics.host")
Points = list[tuple[float, float | None]]


def render(folders: Sequence[Path]) -> str:
    runs = [record for folder in folders for record in read(folder)]
    labels = _labels(runs)
    where = f" in {folders[0].absolute().name}" * (len(folders) == 1)
    title = escape(runs[0].status["name"] if len(runs) == 1 else f"{len(runs)} runs{where}")
    if len(runs) == 1:
        body = f"<section>{_curves(runs, labels)}{_times(runs[0])}</section>{_details(runs[0])}"
    else:
        body = f"<section>{_curves(runs, labels)}</section>" + "".join(
            f"<h2>{escape(label)}</h2><section>{_times(run)}</section>{_details(run)}"
            for run, label in zip(runs, labels, strict=True)
        )
    style = resources.files(__package__).joinpath("style.css").read_text()
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>{title}</title><style>{style}</style>'
        f"<h1>{title}</h1>{_overview(runs, labels)}{body}</html>\n"
    )


def _labels(runs: list[Record]) -> list[str]:
    """Each run's folder, and the settings in which the runs differ, if they are few."""
    settings = [run.settings for run in runs]
    keys = dict.fromkeys(key for each in settings for key in each if key not in OWN_TO_EACH_RUN)
    varying = [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]
    return [
        " · ".join([run.folder.absolute().name, *(f"{key}={own.get(key)}" for key in varying if len(varying) <= 4)])
        for run, own in zip(runs, settings, strict=True)
    ]


def _overview(runs: list[Record], labels: list[str]) -> str:
    scores = []
    for run in runs:
        parts = run.summary.get("metrics") or {"validation": run.status["validation"]}
        shown = [part for part in ("validation", "test") if parts.get(part)] or ["train"]
        scores.append({f"{part} {_metric(name)}": x for part in shown for name, x in (parts.get(part) or {}).items()})
    names = list(dict.fromkeys(name for each in scores for name in each))
    rows = []
    for index, (run, label, own) in enumerate(zip(runs, labels, scores, strict=True)):
        status = run.status
        cells = [run.state, f"{status['step']:,}", duration(status["seconds"]), number(status["samples_per_second"])]
        cells += [str(status["restarts"]), *(number(own.get(name)) for name in names)]
        rows.append([charts.swatch(index) * (len(runs) > 1) + escape(label), *map(escape, cells)])
    return _table(["run", "state", "steps", "time", "rows/s", "restarts", *names], rows)


def _curves(runs: list[Record], labels: list[str]) -> str:
    marks = [restart["step"] for restart in runs[0].restarts] if len(runs) == 1 else []

    def chart(title: str, points: Callable[[Record], Points], from_zero: bool = False) -> str:
        series = [Line(label, index, points(run)) for index, (run, label) in enumerate(zip(runs, labels, strict=True))]
        return charts.figure(title, charts.lines(series, marks, from_zero=from_zero))

    def progress(name: str) -> Callable[[Record], Points]:
        return lambda run: [(each["step"], each[name]) for each in run.progress]

    def validation(name: str) -> Callable[[Record], Points]:
        return lambda run: [(each["step"], each["metrics"].get(name)) for each in run.validation]

    metrics = dict.fromkeys(name for run in runs for each in run.validation[:1] for name in each["metrics"])
    if len(runs) == 1:
        metrics.pop("loss", None)
        both = [Line("training", 0, progress("loss")(runs[0])), Line("validation", 1, validation("loss")(runs[0]))]
        loss = charts.figure("Loss", charts.lines(both, marks), charts.legend([x.label for x in both if x.points]))
    else:
        loss = chart("Training loss", progress("loss"))
    return "".join(
        [
            loss,
            *(chart(f"Validation {_metric(name)}", validation(name)) for name in metrics),
            chart("Rows per second", _throughput, from_zero=True),
            chart("Learning rate", progress("learning_rate"), from_zero=True),
            chart("Gradient norm", progress("gradient_norm")),
        ]
    )


def _throughput(run: Record) -> Points:
    records: list[dict[str, Any]] = [{"samples": 0, "seconds": 0}, *run.progress]
    return [
        (now["step"], (now["samples"] - before["samples"]) / (now["seconds"] - before["seconds"]))
        for before, now in itertools.pairwise(records)
        if now["seconds"] > before["seconds"]
    ]


def _phases(workers: list[dict[str, float]]) -> str:
    if not (total := sum(sum(each.values()) for each in workers)):
        return ""
    rows = [(f"worker {n}", list(each.values()), duration(sum(each.values()))) for n, each in enumerate(workers)]
    key = charts.legend([f"{phase} {sum(each[phase] for each in workers) / total:.0%}" for phase in workers[0]])
    return charts.figure("Time by phase", f"{charts.bars(rows)}<p>{key}</p>")


def _staleness(ages: dict[str, int]) -> str:
    """In ranges that double, as in Prometheus's histogram."""
    counts: Counter[int] = Counter()
    for age, count in ages.items():
        counts[1 << (int(age) - 1).bit_length() if int(age) else 0] += count
    rows = [
        (f"{most // 2 + 1} to {most}" if most > 2 else str(most), [count], f"{count / counts.total():.1%}")
        for most, count in sorted(counts.items())
    ]
    return charts.figure("Staleness", charts.bars(rows), '<span class="key">in updates</span>')


def _times(run: Record) -> str:
    return "".join(_phases(last["worker_seconds"]) + _staleness(last["staleness"]) for last in run.progress[-1:])


def _metric(name: str) -> str:
    return name.upper() if name in ("auc", "rmse", "mae", "r2") else name.replace("_", " ")


def _details(run: Record) -> str:
    parts = [f'<p class="error">{escape(run.status["error"])}</p>'] if run.status["error"] else []
    if run.restarts:
        rows = [[f"{each['step']:,}", duration(each["seconds"]), escape(each["cause"])] for each in run.restarts]
        parts.append("<br>" + _table(["restart at step", "after", "cause"], rows))
    return "".join(parts) + f"<details><summary>Config</summary><pre>{escape(run.config)}</pre></details>"


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The rows' cells are HTML."""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>'
