"""Commands that take a config."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from trainer.cli.options import OUTPUT, Address, Data, InPlace, Override
from trainer.cli.results import print_run, print_table
from trainer.errors import InputError, RunError
from trainer.monitor.wording import number

if TYPE_CHECKING:
    from trainer.plan import Plan


def init(data: Data, /, *overrides: Override, target: str) -> None:
    """Print a starter config, with the column types found in a file.

    Args:
        data: The training data.
        target: The column to predict.
    """
    from trainer.data import starter_config

    print(starter_config(data, target, overrides).rstrip("\n"))


def check(config: Path, /, *overrides: Override) -> None:
    """Validate a config and its data, and show what would be trained."""
    plan = _plan(config, overrides)
    from trainer.cli.overview import print_plan

    print_plan(plan)


def train(config: Path, /, *overrides: Override) -> None:
    """Train in the foreground. Ctrl-C writes a checkpoint and stops."""
    import trainer
    from trainer.config import load

    checked = load(config, overrides)  # before the engine is imported, so that a mistake is answered at once
    print_run(trainer.train(checked))


def resume(run: Path, /, *overrides: Override, address: Address = None) -> None:
    """Continue a run, or a job on its cluster, from its last checkpoint.

    Args:
        run: A run folder, or a job's id.
    """
    if address or not run.exists():
        from trainer.cluster.jobs.client import ID, Jobs

        if address or ID.fullmatch(str(run)):
            Jobs(address).resume(str(run), overrides)
            print(run)
            return
    import trainer

    print_run(trainer.resume(run, overrides))


def sweep(
    config: Path, /, *overrides: Override, by: str = "loss", address: Address = None, in_place: InPlace = False
) -> None:
    """Train every combination of KEY=[A,B] and rank them: as jobs where there is a cluster, else here.

    Args:
        by: The validation metric to rank by. Default: loss.
    """
    from trainer.sweep import run_sweep

    folder, trials = run_sweep(config, overrides, by=by, address=address, in_place=in_place)
    rows = [
        (rank, number(trial.score) if trial.state == "finished" else trial.state, " ".join(trial.choices), trial.folder)
        for rank, trial in enumerate(trials, 1)
    ]
    print_table([("rank", by, "settings", "run folder"), *rows])
    print(f"To compare them: shardgrad report {folder}", file=sys.stderr)
    if all(trial.state != "finished" for trial in trials):
        raise RunError(f"No combination finished. The first one said: {trials[0].error}")


def graph(config: Path, /, *overrides: Override, output: Annotated[Path, OUTPUT]) -> None:
    """Draw the loss of one sample, with its backward pass.

    Args:
        output: The SVG file to write.
    """
    if output.suffix.lower() != ".svg":
        raise InputError(f"The graph is drawn as SVG, so {output} should end with .svg.")
    plan = _plan(config, overrides)
    from trainer.cli.overview import draw_loss

    draw_loss(plan, output)
    print(output)


def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from trainer.cli.reference import json_schema

    print(json.dumps(json_schema(), indent=2))


def _plan(config: Path, overrides: tuple[str, ...]) -> "Plan":
    from trainer.config import load

    checked = load(config, overrides)
    from trainer.events import Note
    from trainer.plan import plan

    return plan(checked, lambda event: print(event.text, file=sys.stderr) if isinstance(event, Note) else None)
