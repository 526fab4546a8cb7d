"""Failures as a message and an exit status."""

import os
import sys
from collections.abc import Callable

from trainer.errors import InputError, RunError


def reporting_errors(command: Callable[[], None]) -> int:
    """0 done, 1 the run failed, 2 bad input, 130 interrupted. Only a fault of our own shows a traceback."""
    try:
        command()
        sys.stdout.flush()
    except InputError as error:
        return _fail(2, str(error))
    except RunError as error:
        return _fail(1, str(error))
    except KeyboardInterrupt as interrupt:
        return _fail(130, str(interrupt) or "Interrupted.")
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.filename is None:
            return _fail(1, f"{error.strerror or error}.")
        return _fail(2, f"{error.filename}: {error.strerror}.")
    except MemoryError:
        return _fail(1, "Out of memory. `shardgrad check` shows what a config needs.")
    return 0


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status
