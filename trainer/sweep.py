"""Training every combination of some settings, and ranking the runs."""

import contextlib
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

import trainer
from trainer.atomic import replace_text
from trainer.config import Config, load
from trainer.cores import usable_cores
from trainer.errors import InputError, RunError
from trainer.monitor import files
from trainer.monitor.wording import number

FORMAT = 1
MAX_TRIALS = 1000
MAX_JOBS = 24  # side by side: their controllers all run on the head
# -1 where more is better.
SIGNS = {"loss": 1, "rmse": 1, "mae": 1, "accuracy": -1, "auc": -1, "average_precision": -1, "r2": -1}


@dataclass
class Trial:
    choices: list[str]  # KEY=VALUE, for the keys that vary
    config: Config
    folder: Path
    state: str = "failed"
    error: str | None = None
    score: float | None = None


def run_sweep(
    source: Path, overrides: Sequence[str], *, by: str = "loss", address: str | None = None, in_place: bool = False
) -> tuple[Path, list[Trial]]:
    """The sweep's folder, and its trials with the best first. Encoded rows are cached, so the data is read once."""
    if by not in SIGNS:
        raise InputError(f"--by should be one of {', '.join(SIGNS)}, not {by!r}.")
    folder, trials = _plan(source, overrides)
    from trainer.cluster.jobs.gateway import find

    url = find(address)
    try:
        if url:
            _as_jobs(trials, url, in_place, by)
        else:
            _here(trials, by)
    finally:
        trials.sort(key=lambda trial: math.inf if trial.score is None else SIGNS[by] * trial.score)
        if folder.is_dir():
            fields = ("choices", "state", "error", "score")
            ranked = [{"folder": each.folder.name} | {name: getattr(each, name) for name in fields} for each in trials]
            replace_text(folder / "sweep.json", files.to_json({"format": FORMAT, "by": by, "trials": ranked}, 2))
    return folder, trials


def alternatives(override: str) -> list[str]:
    """KEY=[A,B] as KEY=A and KEY=B, with each value as it was typed. Any other override stands for itself."""
    key, _, text = override.partition("=")
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return [override]  # loading it says what is wrong
    if not isinstance(node, yaml.SequenceNode):
        return [override]
    if not node.value:
        raise InputError(f"{override} gives no value to try. For an empty list, write {key}=[[]].")
    return [f"{key}={text[item.start_mark.index : item.end_mark.index]}" for item in node.value]


def _plan(source: Path, overrides: Sequence[str]) -> tuple[Path, list[Trial]]:
    """Checks every combination before any is trained."""
    options = [alternatives(override) for override in overrides]
    count = math.prod(map(len, options))
    if not 1 < count <= MAX_TRIALS:
        raise InputError(
            f"A sweep has 2 to {MAX_TRIALS} combinations, not {count:,}. Give lists, such as 'optimizer.lr=[0.01,0.1]'."
        )
    combinations = list(itertools.product(*options))
    configs = [load(source, combination) for combination in combinations]
    if any(config.data.validation == 0 for config in configs):
        raise InputError("A sweep ranks by the validation rows, so data.validation cannot be 0.")
    name = f"{configs[0].name.replace(os.sep, '-')}-sweep-{time.strftime('%Y%m%d-%H%M%S')}"
    folder = Path(configs[0].output or Path("runs", name))
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and a sweep overwrites nothing. Choose another `output`.")
    trials = []
    for index, (combination, config) in enumerate(zip(combinations, configs, strict=True), 1):
        choices = [choice for choice, among in zip(combination, options, strict=True) if len(among) > 1]
        label = f"{index:0{len(str(count))}}"
        config = config.model_copy(
            update={"name": f"{config.name}-{label}", "output": str((folder / label).absolute())}
        )
        if storage := config.checkpoint.storage:
            checkpoint = config.checkpoint.model_copy(update={"storage": f"{storage.rstrip('/')}/{label}"})
            config = config.model_copy(update={"checkpoint": checkpoint})
        trials.append(Trial(choices, config, folder / label, state="stopped"))
    return folder, trials


def _here(trials: list[Trial], by: str) -> None:
    """One after another, on one Ray."""
    from trainer.cluster.session import connect
    from trainer.data import check_sources

    for trial in trials:
        check_sources(trial.config.data)
    with contextlib.ExitStack() as stack:
        clusters = [trial.config.cluster for trial in trials]
        if any(each.needs_ray for each in clusters) and not any(each.resources for each in clusters):
            cpus = max(each.demand(max(usable_cores() // each.cpus_per_worker, 1))["CPU"] for each in clusters)
            stack.enter_context(connect(clusters[0].address, int(cpus), {}))
        for trial in trials:
            try:
                trainer.train(trial.config, show=False)
                trial.state = "finished"
            except (InputError, RunError) as error:
                trial.state, trial.error = "failed", str(error)
            _conclude(trial, len(trials), by)


def _as_jobs(trials: list[Trial], url: str, in_place: bool, by: str) -> None:
    """Side by side, as far as they fit. Few are left waiting, since each takes memory on the head."""
    from trainer.cluster.jobs.client import POLL_SECONDS, Jobs

    client = Jobs(url)
    configs = [trial.config.model_copy(update={"output": None}) for trial in trials]
    unsubmitted = zip(client.submit_lazily(configs, in_place=in_place), trials, strict=True)
    most, submitted = min(client.gateway.cpus(), MAX_JOBS) + 1, dict[str, Trial]()
    print(f"Running {len(trials)} jobs on {url}.", file=sys.stderr)
    try:
        while True:
            submitted.update(itertools.islice(unsubmitted, most - len(submitted)))
            if not submitted:
                return
            time.sleep(POLL_SECONDS)
            for job in [job for job in submitted if client.has_ended(job)]:
                trial, status = submitted.pop(job), client.status(job)
                trial.state, trial.error = status["state"], status["error"]
                if status["step"]:
                    client.fetch(job, trial.folder)
                _conclude(trial, len(trials), by)
    finally:  # after Ctrl-C or a mistake, nobody would collect them
        client.stop(list(submitted)[::-1])


def _conclude(trial: Trial, count: int, by: str) -> None:
    if trial.state == "finished":
        metrics = json.loads((trial.folder / "summary.json").read_bytes())["metrics"]["validation"]
        if by not in metrics:
            raise InputError(f"This task has no {by}. --by can be {', '.join(metrics)}.")
        trial.score = metrics[by]
    outcome = f"{by} {number(trial.score)}" if trial.state == "finished" else f"{trial.state}. {trial.error or ''}"
    print(f"{trial.folder.name}/{count}  {' '.join(trial.choices)}  {outcome}", file=sys.stderr)
