"""What being able to survive a fault costs."""

import os
import signal
import time
from functools import partial

from benchmarks.scenarios.runs import best_speeds, jobs, training_workers
from benchmarks.training import measure
from benchmarks.training.systems import OURS, command
from benchmarks.training.workloads import CTR, IMAGE, TABULAR
from trainer.controller import CHECKPOINT_SECONDS


def recovery() -> None:
    """Seconds from killing a worker until training goes on. Ray Train is spared loading a checkpoint."""
    for workload in (TABULAR, CTR):
        with jobs(workload) as job:
            for system in (OURS, "ray-train"):
                run = job("checkpoint.every_seconds=1", f"training.epochs={2 * workload.epochs}")
                with measure.launched(command(system, run)) as process:
                    victim = training_workers(process, run)[0]
                    time.sleep(2.5)
                    os.kill(victim, signal.SIGKILL)
                    killed = time.perf_counter()
                    training_workers(process, run, other_than=victim)
                    print(f"{workload.name}, {system}: {time.perf_counter() - killed:.1f} s")


def checkpoints() -> None:
    """The training time that one checkpoint takes away, found by writing six in a short run."""
    for workload in (IMAGE, CTR):
        samples = workload.epochs * workload.rows
        every = f"checkpoint.every_steps={samples // workload.batch // 7 + 9}"
        with jobs(workload) as job:
            without, with_six = (samples / speed for speed in best_speeds(job, partial(job, every)))
        each = (with_six - without) / 6
        print(f"{workload.name}: {each:.3f} s each, or {each / CHECKPOINT_SECONDS:.2%} at the default interval")
