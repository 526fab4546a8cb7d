"""Commands that take a run folder."""

import sys
from pathlib import Path
from typing import Annotated

from trainer.cli.options import OUTPUT, Data, Json
from trainer.cli.results import print_table
from trainer.errors import InputError
from trainer.monitor.wording import number


def predict(
    run: Path, data: Data, /, *, output: Annotated[Path | None, OUTPUT] = None, keep: list[str] | None = None
) -> None:
    """Write a prediction for each row, in order.

    Args:
        run: The run folder.
        data: A file, glob or folder of rows. It needs no target column.
        output: A .csv or .parquet file. Default: CSV on standard output.
        keep: An input column to copy; repeat it for more.
    """
    from trainer.data import write
    from trainer.run import load

    if output and output.exists() and Path(data).exists() and output.samefile(data):
        raise InputError(f"{output} is the input. Write the predictions to another file.")
    guarded = write(load(run).predictions(data, keep or ()), output)
    if guarded:
        cells = "1 cell" if guarded == 1 else f"{guarded:,} cells"
        print(f"{cells} that a spreadsheet would run as a formula got a leading '.", file=sys.stderr)


def evaluate(run: Path, data: Data, /, *, json: Json = False) -> None:
    """Score a run's model on labelled rows.

    Args:
        run: The run folder.
        data: A file, glob or folder of rows.
    """
    from trainer.monitor.files import to_json
    from trainer.run import load

    metrics = load(run).evaluate(data)
    if json:
        print(to_json(metrics))
    else:
        print_table((name, number(value)) for name, value in metrics.items())


def export(run: Path, /, *, output: Annotated[Path, OUTPUT]) -> None:
    """Write a run's model, with its preprocessing, as ONNX.

    Args:
        run: The run folder.
        output: The .onnx file to write.
    """
    from trainer.export import export

    export(run, output)
    print(output)


def report(run: Path, /, *more: Path, output: Annotated[Path | None, OUTPUT] = None) -> None:
    """Write one self-contained page of curves, metrics and times.

    Args:
        run: The folder of a run, running or ended, or of a sweep.
        more: Others, to show beside it.
        output: The HTML file. Default: report.html, in the folder if there is just one.
    """
    from trainer.monitor.report import render

    page = render([run, *more])
    output = output or (Path() if more else run) / "report.html"
    output.write_text(page, encoding="utf-8")
    print(output)
