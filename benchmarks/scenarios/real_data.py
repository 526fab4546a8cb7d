"""Scenarios on the public data sets. Their `folder` holds the files that docs/accuracy.md lists."""

import json
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

import trainer
from benchmarks.accuracy.datasets import TABLES
from benchmarks.scenarios.runs import training_workers
from benchmarks.training import measure
from benchmarks.training.job import CONFIG, SUMMARY, VALIDATION, Arrays, Job
from benchmarks.training.systems import OURS, command
from benchmarks.training.workloads import CORES, Workload
from trainer import config as configs
from trainer.cluster.session import connect
from trainer.data import prepare

MODEL = Workload("real", 0, 0, 0, (128, 64), 256, "adam", 1e-3, 60, embedding_dim=8)  # the data gives the rest
SLACK = 1.03  # the target is this near to our best loss, so that both reach it whatever their seeds


def to_loss(folder: Path) -> None:
    """Seconds to a validation loss, beside Ray Train with the same model. The peer gets its rows ready encoded."""
    for name in ("adult", "bank", "letter", "avazu"):
        with TemporaryDirectory() as scratch:
            root = Path(scratch)
            keys = MODEL.config(root) | TABLES[name].prepare(folder, root, None)
            keys["data"] |= {"numeric": "standard", "test": None}
            (root / CONFIG).write_text(json.dumps(keys, default=str))
            job = Job(MODEL, root, root / OURS, overrides=("training.epochs=30", "training.early_stopping=0"))
            launch = _launch_seconds(OURS, job)
            history = map(json.loads, (job.output / "history.jsonl").read_text().splitlines())
            curve = [(epoch["seconds"], epoch["validation_loss"]) for epoch in history]
            target = SLACK * min(loss for _, loss in curve)
            peer = Job(_encode_for_peers(job), root, root / "peer", target_loss=target)
            times = {OURS: (launch, curve)}
            times["ray-train"] = _launch_seconds("ray-train", peer), measure.read(peer, SUMMARY)["curve"]
        for system, (launch, curve) in times.items():
            seconds = next((seconds for seconds, loss in curve if loss <= target), np.inf)
            print(f"{name} to {target:.3f}, {system}: {launch:.1f} s to start + {seconds:.2f} s")


def _launch_seconds(system: str, job: Job) -> float:
    start = time.perf_counter()
    with measure.launched(command(system, job)) as process:
        training_workers(process, job)
        return time.perf_counter() - start


def _encode_for_peers(job: Job) -> Workload:
    dataset = prepare(configs.load(job.data / CONFIG).data, seed=0, precision="float32")
    schema = dataset.encoder.schema
    sizes = list(schema.categories.values())
    for stored, folder in ((dataset.train, job.data), (dataset.validation, job.data / VALIDATION)):
        rows = stored.open()
        order = np.random.default_rng(0).permutation(len(rows))[: len(rows) // CORES * CORES]  # for even shares
        target = rows.target.astype(np.float32 if schema.task == "binary" else np.int64)
        ids = rows.categories + np.cumsum([0, *sizes])[:-1]
        Arrays(rows.numbers[order], ids[order], target[order]).save(folder)
    buckets = -(-sum(sizes) // max(len(sizes), 1))
    return replace(
        job.workload, numbers=schema.width, classes=max(schema.outputs, 2), hashed=len(sizes), buckets=buckets
    )


def async_loss(folder: Path, seeds: int = 3) -> None:
    """The validation loss of 8 async workers beside sync's, with default settings."""
    with connect(None, 8, {}, ["trainer.member"]), TemporaryDirectory() as scratch:
        for name in ("housing", "bank", "letter", "avazu", "ratings"):
            keys, losses = TABLES[name].prepare(folder, Path(scratch), None), {}
            for mode, workers in (("sync", 1), ("async", 8)):
                overrides = [f"training.mode={mode}", f"cluster.workers={workers}"]
                each = ([*overrides, f"seed={seed}", f"output={scratch}/{name}-{mode}-{seed}"] for seed in range(seeds))
                runs = (trainer.train(keys, settings, show=False) for settings in each)
                losses[mode] = fmean(run.summary["metrics"]["validation"]["loss"] for run in runs)
            sync, stale = losses.values()
            print(f"{name}: sync {sync:.4f}, async {stale:.4f}, {stale / sync - 1:+.1%}")
