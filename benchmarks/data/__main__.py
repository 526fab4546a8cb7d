"""Times whole commands on a click log, each in a new process with an empty data cache."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import numpy as np
import psutil
from cyclopts import App

from benchmarks.data import clicks, sparse
from benchmarks.training.machine import keep_to_cores

Part = Literal["start", "predict", "hashed", "libsvm", "growth", "memory"]
MEGABYTE = 10**6

app = App(name="python -m benchmarks.data", version_flags=[])


@dataclass
class Watched:
    seconds: float = 0.0
    first_step: float = 0.0
    private_bytes: int = 0  # at the peak; pages of mapped files, which the kernel can drop, do not count


@app.default
def main(*parts: Part, rows: int = 1_000_000, repeats: int = 3, limit: int = 600, folder: Path | None = None) -> None:
    """Prints a line for each measurement.

    Parameters
    ----------
    parts
        What to measure; by default all. `growth` and `memory` need Linux, the others the `peers` extra.
    rows
        In the click log. `growth` also takes ten times as many.
    repeats
        Runs of each side, where there is a peer; the best counts.
    limit
        `memory` allows the run this many megabytes, and gives it four times as much encoded data.
    folder
        Where to keep the click logs; by default they are temporary.
    """
    keep_to_cores()
    with TemporaryDirectory(dir=folder) as scratch:
        bench = Bench(folder or Path(scratch), Path(scratch))
        for part in parts or get_args(Part):
            if part == "memory":
                bench.memory(limit * MEGABYTE)
            elif part == "growth":
                bench.growth(rows)
            elif part in ("hashed", "libsvm"):
                bench.logistic(part, rows, repeats)
            else:
                getattr(bench, part)(rows, repeats)


@dataclass
class Bench:
    logs: Path
    scratch: Path

    def start(self, rows: int, repeats: int) -> None:
        turns = [(self.train(rows, whole=False).first_step, self.fit_peer(rows)) for _ in range(repeats)]
        _compare(f"CSV to first step, {rows:,} rows", turns)

    def predict(self, rows: int, repeats: int) -> None:
        if not (self.scratch / "encoder.joblib").exists():
            self.fit_peer(rows)
        self.train(rows)
        log = self.log(rows)
        ours = _python("trainer", "predict", self.scratch / "run", log, "-o", self.scratch / "ours.csv")
        theirs = _python("benchmarks.data.peer", "predict", log, self.scratch)
        _compare(
            f"predict, {rows:,} rows", [(self.watch(ours).seconds, self.watch(theirs).seconds) for _ in range(repeats)]
        )

    def logistic(self, form: str, rows: int, repeats: int) -> None:
        """From the text file to a saved model. Both sides are then scored, off the clock, on rows that are new."""
        ours, theirs = sparse.write(self.log(rows), form)
        unseen = sparse.write(clicks.write(self.logs.resolve() / "unseen.csv", clicks.PART, seed=1), form)
        hashed = {"type": "hashed", "buckets": 2**sparse.BITS // len(clicks.CATEGORIES)}
        columns = {"target": "click", "features": {"c*": hashed}} if form == "hashed" else {"target": "label"}
        config = {
            "data": {"train": str(ours), "validation": 0, **columns},
            "model": {"type": "linear"},
            "optimizer": {"type": "adagrad"},
            "training": {"epochs": sparse.PASSES},
        }
        peer, model = _python("vowpalwabbit", "--loss_function=logistic"), str(self.scratch / "model.vw")
        learn = f"-b {sparse.BITS} --passes {sparse.PASSES} --holdout_off --kill_cache --quiet".split()
        learn += ["-d", str(theirs), "--cache_file", str(self.scratch / "cache.vw"), "-f", model]
        turns = [(self.run(config).seconds, self.watch(peer + learn).seconds) for _ in range(repeats)]
        _compare(f"{form}, {sparse.PASSES} passes over {rows:,} rows", turns)

        scores = subprocess.check_output(_python("trainer", "evaluate", self.scratch / "run", unseen[0], "--json"))
        logits = self.scratch / "logits"
        self.watch([*peer, "-t", "-i", model, "-d", str(unseen[1]), "-p", str(logits)])
        margins = np.loadtxt(logits) * np.loadtxt(unseen[1], usecols=0)
        print(f"  log loss: shardgrad {json.loads(scores)['loss']:.4f}, peer {np.logaddexp(0, -margins).mean():.4f}")

    def growth(self, rows: int) -> None:
        for count in (rows, 10 * rows):
            run = self.train(count, whole=False, measure_memory=True)
            print(f"{count:,} rows: first step at {run.first_step:.1f} s, {run.private_bytes // MEGABYTE} MB private")

    def memory(self, limit: int) -> None:
        rows = -(-4 * limit // (200 * clicks.PART)) * clicks.PART  # an encoded row takes a little over 200 bytes
        small = {"model": {"type": "linear"}, "training": {"epochs": 1}}  # so that the limit is on data, not on tables
        run = self.train(rows, small, measure_memory=True, limit=limit)
        summary = json.loads((self.scratch / "run/summary.json").read_text())
        encoded = sum(file.stat().st_size for file in (self.scratch / "cache/data").rglob("*"))
        print(
            f"{rows:,} rows, {encoded // MEGABYTE} MB encoded, limit {limit // MEGABYTE} MB: {summary['state']} after "
            f"{summary['samples']:,} samples and {run.seconds:.0f} s, {run.private_bytes // MEGABYTE} MB private"
        )

    def log(self, rows: int) -> Path:
        return clicks.write(self.logs.resolve() / f"clicks-{rows}.csv", rows)

    def fit_peer(self, rows: int) -> float:
        command, start = _python("benchmarks.data.peer", "fit", self.log(rows), self.scratch), time.time()
        return float(subprocess.check_output(command)) - start

    def train(self, rows: int, changes: dict | None = None, **watching: Any) -> Watched:
        config = {
            "data": {"train": str(self.log(rows)), "target": "click"},
            "model": {"type": "mlp", "hidden": clicks.HIDDEN, "embedding_dim": clicks.EMBEDDING_DIM},
            "training": {"max_steps": 10},
            "cluster": {"workers": 1},
        }
        return self.run(config | (changes or {}), **watching)

    def run(self, config: dict, **watching: Any) -> Watched:
        for leftover in ("run", "cache/data"):
            shutil.rmtree(self.scratch / leftover, ignore_errors=True)
        (path := self.scratch / "clicks.yaml").write_text(json.dumps({"output": "run", **config}))
        return self.watch(_python("trainer", "train", path), **watching)

    def watch(self, command: list[str], whole: bool = True, measure_memory: bool = False, limit: int = 0) -> Watched:
        """Unless the `whole` run is wanted, it is ended at its first step. It is killed past a `limit` of bytes.

        RLIMIT_DATA would not do for that: it counts the gigabyte of addresses that Arrow reserves and never touches.
        """
        run, start = Watched(), time.perf_counter()
        environment = os.environ | {"SHARDGRAD_CACHE": str(self.scratch / "cache")}
        with (self.scratch / "log").open("w+") as log:
            with psutil.Popen(command, env=environment, stdout=log, stderr=log) as process:
                while process.poll() is None:
                    with suppress(FileNotFoundError, psutil.Error):
                        if measure_memory:
                            run.private_bytes = max(run.private_bytes, _private_bytes(process.pid))
                        if 0 < limit < run.private_bytes:
                            process.kill()
                            raise SystemExit(f"The run took over {limit // MEGABYTE} MB.")
                        if not run.first_step and self.has_started():
                            run.first_step = time.perf_counter() - start
                            if not whole:
                                process.kill()
                    time.sleep(0.02)
            if process.returncode and (whole or not run.first_step):
                log.seek(0)
                raise SystemExit(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
        run.seconds = time.perf_counter() - start
        return run

    def has_started(self) -> bool:
        return json.loads((self.scratch / "run/status.json").read_text())["state"] in ("running", "finished")


def _python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def _private_bytes(pid: int) -> int:
    fields = (line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return 1024 * sum(int(field[1]) for field in fields if field[0] in ("RssAnon:", "RssShmem:"))


def _compare(what: str, turns: list[tuple[float, float]]) -> None:
    ours, theirs = map(min, zip(*turns, strict=True))
    print(f"{what}: shardgrad {ours:.1f} s, peer {theirs:.1f} s, {theirs / ours:.1f} times faster")


if __name__ == "__main__":
    app()
