"""Scores the default settings: python -m benchmarks.accuracy FOLDER [KEY=VALUE ...]

FOLDER holds the files that docs/accuracy.md lists. Seconds run from the files to the test score.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trainer
from benchmarks.accuracy import peer
from benchmarks.accuracy.datasets import DATASETS, TABLES


def ours(keys: dict[str, Any], overrides: list[str], metric: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHARDGRAD_CACHE"] = scratch  # so that each run reads its files afresh
        keys = keys | {"seed": seed, "output": f"{scratch}/run", "cluster": {"workers": 1}}
        return trainer.train(keys, overrides, show=False).summary["metrics"]["test"][metric]


def measure(run: Callable[[int], float], seeds: int) -> str:
    start = time.perf_counter()
    scores = [run(seed) for seed in range(seeds)]
    seconds = (time.perf_counter() - start) / seeds
    return f"{statistics.mean(scores):.5g} ({min(scores):.5g} to {max(scores):.5g}) | {seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score on held-out training rows, not on the test set")
    parser.add_argument("--alone", action="store_true", help="leave scikit-learn out")
    args = parser.parse_intermixed_args()
    print("| data | metric | shardgrad | seconds | scikit-learn | seconds |\n|---|---|---|---|---|---|")
    for name in args.sets:
        with tempfile.TemporaryDirectory() as scratch:
            dataset = DATASETS[name]
            keys = dataset.prepare(args.folder, Path(scratch), args.tuning)
            cells = [name, dataset.metric, measure(functools.partial(ours, keys, args.overrides, dataset.metric), args.seeds)]
            compared = name in TABLES and not args.alone
            cells.append(measure(functools.partial(peer.score, dataset, keys["data"]), args.seeds) if compared else "|")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
