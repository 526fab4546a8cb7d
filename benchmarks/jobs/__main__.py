"""Seconds from the submit command to a small job's first step, on two workers of a running cluster.

    python -m benchmarks.jobs [REPEATS]      # needs the extras `cluster` and `peers`

Both jobs go to the same cluster, with their data. Ray Train's is posted straight to the Jobs API by a client that is
already loaded, so its time includes no command's start-up, while ours does.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def shardgrad(*arguments):
    return subprocess.run([sys.executable, "-m", "trainer", *arguments], check=True, capture_output=True, text=True)


def seconds_until(has_stepped, start, client, job):
    """Returns once the job has also ended, so that the next has the cluster to itself."""
    seconds = None
    while seconds is None or not client.get_job_status(job).is_terminal():
        ended = client.get_job_status(job).is_terminal()
        for _ in range(50):
            if seconds is None and has_stepped():
                seconds = time.perf_counter() - start
            time.sleep(0.01)
        if seconds is None and (ended or time.perf_counter() > start + 60):
            sys.exit(f"A job took no step:\n{client.get_job_logs(job)}")
    return seconds


def write_job(folder, seed, rows=2000):
    """New rows each time, so that no cache of encoded data helps."""
    folder.mkdir()
    x = np.random.default_rng(seed).normal(size=(rows, 20))
    header = ",".join([*(f"x{n}" for n in range(20)), "y"])
    np.savetxt(folder / "rows.csv", np.c_[x, x.sum(1) > 0], "%.4g", ",", header=header, comments="")
    shutil.copy(Path(__file__).with_name("ray_train_job.py"), folder)
    config = {
        "data": {"train": "rows.csv", "target": "y"},
        "model": {"type": "linear"},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "training": {"max_steps": 1, "batch_size": 32},
        "cluster": {"workers": 2},
    }
    (folder / "job.yaml").write_text(json.dumps(config))


def ours(folder, client):
    timeline, start = folder.with_suffix(".run") / "timeline.jsonl", time.perf_counter()
    job = shardgrad("submit", str(folder / "job.yaml"), f"output={timeline.parent}").stdout.strip()
    return seconds_until(lambda: timeline.exists() and '"progress"' in timeline.read_text(), start, client, job)


def ray_train(folder, client):
    marker, start = folder.with_suffix(".stepped"), time.perf_counter()
    job = client.submit_job(entrypoint=f"python ray_train_job.py {marker}", runtime_env={"working_dir": str(folder)})
    return seconds_until(marker.exists, start, client, job)


def main(repeats):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"SHARDGRAD_HOME": scratch, "SHARDGRAD_CACHE": scratch, "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        os.environ.pop("RAY_ADDRESS", None)
        url = shardgrad("up", "--cpus", "2").stdout.split()[1]
        try:
            from ray.job_submission import JobSubmissionClient

            client, times = JobSubmissionClient(url), {"shardgrad": [], "Ray Train": []}
            for seed in range(repeats):
                write_job(folder := Path(scratch, f"job{seed}"), seed)
                times["shardgrad"].append(ours(folder, client))
                times["Ray Train"].append(ray_train(folder, client))
        finally:
            shardgrad("down")
    for name, seconds in times.items():
        print(f"{name:10} median {statistics.median(seconds):5.2f} s   ({' '.join(f'{each:.2f}' for each in seconds)})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
