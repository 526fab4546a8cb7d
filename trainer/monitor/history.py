"""history.jsonl: a line for each epoch of the run as it stands, so none for work that a fault undid."""

import bisect
from array import array
from pathlib import Path

from trainer import events
from trainer.monitor.files import read_lines, to_json


class History:
    def __init__(self, path: Path) -> None:
        self._epochs, self._steps, self._ends = array("q"), array("q"), array("q", [0])
        for record, end in read_lines(path):
            self._remember(record["epoch"], record["step"], end)
        self._file = path.open("ab", buffering=0)
        self._file.truncate(self._ends[-1])

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self._keep(bisect.bisect_right(self._steps, event.step))
        elif isinstance(event, events.EpochEnded):
            self._keep(bisect.bisect_left(self._epochs, event.epoch))
            record = {
                "epoch": event.epoch,
                "step": event.step,
                "seconds": event.seconds,
                "train_loss": event.train_loss,
            }
            record |= {f"validation_{name}": value for name, value in event.validation.items()}
            written = self._file.write(f"{to_json(record)}\n".encode())
            self._remember(event.epoch, event.step, self._ends[-1] + written)

    def close(self) -> None:
        self._file.close()

    def _remember(self, epoch: int, step: int, end: int) -> None:
        self._epochs.append(epoch)
        self._steps.append(step)
        self._ends.append(end)

    def _keep(self, lines: int) -> None:
        if lines < len(self._epochs):
            del self._epochs[lines:], self._steps[lines:], self._ends[lines + 1 :]
            self._file.truncate(self._ends[-1])
