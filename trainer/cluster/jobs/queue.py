"""Jobs take turns, first come first served. Their drivers all run on the head, so the queue is a folder there.

Each driver keeps a ticket locked for as long as it lives. It goes ahead once it fits beside all earlier tickets,
so a big job is not starved, and a job that waits has read no data and holds nothing that another needs.
"""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Resources = Mapping[str, float]
POLL_SECONDS = 0.2


@contextmanager
def turn(
    folder: Path, need: Resources, capacity: Callable[[], Resources], waiting: Callable[[int], None]
) -> Iterator[None]:
    """Waits for the job's turn, telling `waiting` how many are ahead, and holds its place until the end."""
    folder.mkdir(exist_ok=True)
    ticket = folder / f"{time.time_ns()}-{os.getpid()}.ticket"
    with ticket.with_suffix(".draft").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps(dict(need)), file=file, flush=True)
        ticket.with_suffix(".draft").rename(ticket)
        try:
            told = 0
            while (ahead := list(_ahead_of(ticket))) and not _fits([*ahead, need], capacity()):
                if len(ahead) != told:
                    waiting(told := len(ahead))
                time.sleep(POLL_SECONDS)
            yield
        finally:
            ticket.unlink(missing_ok=True)


def _ahead_of(ticket: Path) -> Iterator[Resources]:
    for other in ticket.parent.glob("*.ticket"):
        if other.name < ticket.name:
            try:
                with other.open() as file:
                    try:
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        other.unlink()  # its driver was killed
                    except BlockingIOError:
                        yield json.load(file)
            except FileNotFoundError:
                continue


def _fits(needs: list[Resources], capacity: Resources) -> bool:
    return all(sum(need.get(name, 0) for need in needs) <= capacity.get(name, 0) for name in needs[-1])
