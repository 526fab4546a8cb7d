"""The `shardgrad` command: a thin layer over the Python API. Each command imports what it needs when it runs."""

from collections.abc import Sequence

from trainer.cli.errors import reporting_errors


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""

    def run() -> None:
        from trainer.cli.app import dispatch

        dispatch(arguments)

    return reporting_errors(run)
