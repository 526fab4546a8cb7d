"""Scores the default settings: python -m benchmarks.accuracy FOLDER [KEY=VALUE ...]

FOLDER holds the files that docs/accuracy.md lists. Seconds run from the files to the score.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import trainer
from benchmarks.accuracy import peer
from benchmarks.accuracy.datasets import DATASETS, TABLES

SYSTEMS = ("shardgrad", "boosting", "network")


def once(name: str, system: str, seed: int, args: argparse.Namespace) -> tuple[float, float]:
    """The score and the seconds."""
    dataset = DATASETS[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHARDGRAD_CACHE"] = scratch  # so that each run reads its files afresh
        keys = dataset.prepare(args.folder, Path(scratch), seed if args.tuning else None)
        start = time.perf_counter()
        if system == "shardgrad":
            keys |= {"seed": seed, "output": f"{scratch}/run", "cluster": {"workers": 1}}
            score = trainer.train(keys, args.overrides, show=False).summary["metrics"]["test"][dataset.metric]
        else:
            score = getattr(peer, system)(dataset, keys["data"], seed)
        return score, time.perf_counter() - start


def cells(name: str, system: str, args: argparse.Namespace) -> str:
    if system != "shardgrad" and (name not in TABLES or (system == "network" and TABLES[name].sparse)):
        return "|"
    scores, seconds = zip(*(once(name, system, seed, args) for seed in range(args.seeds)), strict=True)
    spread = (max(scores) - min(scores)) / 2
    return f"{statistics.mean(scores):.5g} ± {spread:.2g} | {statistics.median(seconds):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(TABLES))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score on held-out training rows, not on the test set")
    args = parser.parse_intermixed_args()
    print("| data | metric |", *(f"{system} | seconds |" for system in args.systems))
    print("|---|---|" + "---|---|" * len(args.systems))
    for name in args.sets:
        print(f"| {name} | {DATASETS[name].metric} |", *(f"{cells(name, x, args)} |" for x in args.systems), flush=True)


if __name__ == "__main__":
    main()
