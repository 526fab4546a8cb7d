"""Results on standard output, as plain text that reads the same in a terminal, a pipe and a job's log."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trainer.monitor.wording import duration, number, scores


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [["".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_run(run: Any) -> None:
    summary: Mapping[str, Any] = run.summary
    speed = f"{summary['steps']:,} steps in {duration(summary['train_seconds'])}"
    rows = [("trained", f"{speed}, {number(summary['samples_per_second'])} rows/s")]
    rows += [(part, scores(metrics)) for part, metrics in summary["metrics"].items() if metrics]
    print_table([*rows, ("run folder", str(run.path))])
