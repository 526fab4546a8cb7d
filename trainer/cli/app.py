"""The table of commands."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError

from trainer.cli import service, training, using
from trainer.errors import InputError


def _version() -> str:
    from importlib.metadata import version

    return version("shardgrad")


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands, options and files in a shell."""
    script = app.generate_completion(shell=shell)
    print(script)
    if shell == "zsh":  # the script only defines its function
        print("compdef", re.findall(r"^(\w+)\(\)", script, re.MULTILINE)[0], "shardgrad")


app = App(
    name="shardgrad",
    help="Train models with SGD on CPUs. Start with `shardgrad init DATA --target COLUMN`.",
    version=_version,
    default_parameter=Parameter(negative=(), json_list=False, show_default=False),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
GROUPS: dict[str, list[Callable[..., None]]] = {
    "Train": [training.init, training.check, training.train, training.resume, training.sweep, training.graph],
    "Use a run": [using.predict, using.evaluate, using.export, using.report],
    "Jobs": [
        *(service.up, service.down, service.submit, service.jobs, service.status),
        *(service.logs, service.stop, service.fetch, service.exporter),
    ],
    "Editors and shells": [training.schema, completion],
}
for title, commands in GROUPS.items():
    group = Group.create_ordered(title)
    for position, command in enumerate(commands):
        app.command(command, group=group, sort_key=position)


def dispatch(arguments: Sequence[str] | None) -> None:
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        command = " ".join(["shardgrad", *(error.command_chain or ())])
        takes_keys = command.split()[-1] in ("init", "check", "train", "resume", "sweep", "graph", "submit")
        hint = " A config key is set as KEY=VALUE: training.epochs=3." * (
            isinstance(error, UnknownOptionError) and takes_keys
        )
        raise InputError(f"{error}{hint} See `{command} --help`.") from None
