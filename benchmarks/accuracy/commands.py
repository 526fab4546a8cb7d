"""Seconds from launch to exit for a small job, ours and scikit-learn's: python -m benchmarks.accuracy.commands

Both read a CSV file of digits, hold out a tenth, train the same layers on the same batches for the same epochs,
score a test file and save the model.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.accuracy.datasets import TABLES

EPOCHS, REPEATS = 40, 5
SCRIPT = f"""
import pickle, sys, pandas as pd
from sklearn import neural_network, pipeline, preprocessing
train, test = map(pd.read_csv, sys.argv[1:3])
network = neural_network.MLPClassifier(
    (256, 128), batch_size=32, max_iter={EPOCHS}, early_stopping=True, n_iter_no_change={EPOCHS}
)
model = pipeline.make_pipeline(preprocessing.StandardScaler(), network)
print(model.fit(train.drop(columns="target"), train["target"]).score(test.drop(columns="target"), test["target"]))
pickle.dump(model, open("model.pickle", "wb"))
"""


def seconds(*arguments: object) -> float:
    with tempfile.TemporaryDirectory() as empty:  # so that no cache helps
        start, environment = time.perf_counter(), os.environ | {"SHARDGRAD_CACHE": empty}
        subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=empty, env=environment, capture_output=True, check=True
        )
        return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        keys, config = TABLES["digits"].prepare(Path(), Path(scratch), None), Path(scratch, "job.yaml")
        config.write_text(json.dumps(keys | {"cluster": {"workers": 1}}, default=str))
        ours = ("-m", "trainer", "train", config)
        commands = {
            "scikit-learn": ("-c", SCRIPT, keys["data"]["train"], keys["data"]["test"]),
            "shardgrad": (*ours, f"training.epochs={EPOCHS}", "training.early_stopping=0", "data.numeric=standard"),
            "shardgrad, defaults": ours,
        }
        rounds = [[seconds(*command) for command in commands.values()] for _ in range(REPEATS)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name:20} median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")


if __name__ == "__main__":
    main()
