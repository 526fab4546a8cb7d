"""`train` and `resume`: the run folder, Ray and the monitors, set up around a Controller."""

import contextlib
import datetime
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from trainer import config as configs
from trainer.cluster.session import Session, connect
from trainer.config import ClusterConfig, Config
from trainer.data import check_sources
from trainer.errors import InputError, RunError
from trainer.events import Ended, Observer, Preparing
from trainer.interrupts import Interrupts
from trainer.monitor import files, watch

CONFIG, SUMMARY, LOCK = "config.yaml", "summary.json", ".lock"
# What `resume` may change. Data may have moved; whether it is the same is checked by its content.
FREE_KEYS = re.compile(
    r"(cluster|checkpoint|metrics)(\..+)?|training\.(epochs|max_steps|early_stopping|evaluate_every_steps)"
    r"|data\.(train|test)"
)
Source = str | os.PathLike[str] | Mapping[str, Any] | Config


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and what its summary.json holds."""

    path: Path
    summary: dict[str, Any]


def train(config: Source, overrides: Sequence[str] = (), *, show: bool = True) -> Run:
    """Trains from a YAML file or a dict, with overrides such as "training.epochs=3". `show` prints the progress.

    Raises InputError for a mistake in the config or the data, and RunError if training fails. After Ctrl-C it
    writes a checkpoint and raises KeyboardInterrupt.
    """
    if overrides or not isinstance(config, Config):
        config = configs.load(dict(config) if isinstance(config, Config) else config, overrides)
    check_sources(config.data)
    folder, was_there = _new_folder(config)
    with _locked(folder):
        if any(path.name != LOCK for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty, and a run is never overwritten. Resume it, or change `output`.")
        try:
            return _carry_out(config.model_copy(update={"output": str(folder)}), folder, show)
        except BaseException:
            if not (folder / CONFIG).exists():  # nothing to resume, so the same command can be tried again
                for path in folder.iterdir():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                if not was_there:
                    folder.rmdir()
            raise


def resume(run: str | os.PathLike[str], overrides: Sequence[str] = (), *, show: bool = True) -> Run:
    """Continues a stopped, killed or finished run from its last checkpoint, on any number of workers."""
    folder = Path(run).absolute()
    if not (folder / CONFIG).is_file():
        raise InputError(f"{run} is not a run folder: it has no {CONFIG}.")
    config = configs.load(folder / CONFIG, overrides)
    check_resumable(overrides)
    check_sources(config.data)
    with _locked(folder):
        return _carry_out(config.model_copy(update={"output": str(folder)}), folder, show)


def check_resumable(overrides: Sequence[str]) -> None:
    for key in (override.partition("=")[0].strip() for override in overrides):
        if not FREE_KEYS.fullmatch(key):
            raise InputError(
                f"A resumed run cannot change {key}: only cluster.*, checkpoint.*, metrics.* and the length of "
                "training. To go on from its model with other settings, start a run with model.init_from."
            )


def _new_folder(config: Config) -> tuple[Path, bool]:
    """The folder, and whether it was there before."""
    stem = f"{re.sub(r'[^-_.A-Za-z0-9]+', '-', config.name)[:80]}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        folder = Path(config.output or Path("runs", stem + f"-{attempt}" * (attempt > 1))).absolute()
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder, False
        except OSError as error:
            raise InputError(f"Cannot make the run folder {folder}: {error.strerror}. Change `output`.") from None
        if config.output:
            break
    if not folder.is_dir() or (not (folder / LOCK).exists() and any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is never overwritten. Change `output`.")
    return folder, True


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _needs_ray(cluster: ClusterConfig) -> bool:
    return bool(cluster.address) or cluster.workers not in (1, "auto") or cluster.servers != "colocated"


def _start_ray(cluster: ClusterConfig, stack: contextlib.ExitStack) -> Session:
    workers = 1 if cluster.workers == "auto" else cluster.workers
    cpus = workers * cluster.cpus_per_worker + (0 if cluster.servers == "colocated" else cluster.servers)
    resources = {name: workers * amount for name, amount in cluster.resources.items()}
    return stack.enter_context(connect(cluster.address, cpus, resources, preload=["trainer.member"]))


def _carry_out(config: Config, folder: Path, show: bool) -> Run:
    interrupts = Interrupts()
    with interrupts.caught(), contextlib.ExitStack() as stack:
        session = None
        if config.cluster.address or (config.cluster.workers != "auto" and _needs_ray(config.cluster)):
            session = _start_ray(config.cluster, stack)  # it starts while the rest is imported, read and compiled
        observe = stack.enter_context(watch(config, folder, show=show))
        controller = _prepare(config, folder, session, observe, interrupts, stack)

        state, message = "failed", None
        try:
            state = "finished" if controller.run() else "stopped"
        except KeyboardInterrupt:
            state = "stopped"
        except (InputError, RunError) as error:
            message = str(error)
            raise
        except Exception as error:
            message = f"Training failed after step {controller.progress.step:,}: {type(error).__name__}: {error}"
            raise RunError(message) from error
        finally:
            summary = controller.summary(state)
            if controller.has_started:
                with contextlib.suppress(OSError):
                    files.replace(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
            observe(Ended(state, summary if controller.has_started else {}, message))  # type: ignore[arg-type]
    if state == "stopped":
        raise KeyboardInterrupt(f"Stopped at step {summary['steps']:,}. `shardgrad resume {folder}` continues it.")
    return Run(folder, summary)


def _prepare(
    config: Config,
    folder: Path,
    session: Session | None,
    observe: Observer,
    interrupts: Interrupts,
    stack: contextlib.ExitStack,
) -> Any:
    from trainer.checkpoint import Checkpoints
    from trainer.controller import Controller
    from trainer.group import Alone
    from trainer.plan import plan
    from trainer.run.folder import save_definition

    checkpoints = stack.enter_context(contextlib.closing(Checkpoints(folder, config.checkpoint, observe)))
    checkpoint = checkpoints.latest()
    if checkpoint and not (folder / CONFIG).exists():
        raise InputError(f"checkpoint.storage: {config.checkpoint.storage} has another run's checkpoints.")
    cores = None
    if session and config.cluster.address and config.cluster.workers == "auto":
        session.wait()
        from trainer.cluster.group import cluster_cpus

        cores = cluster_cpus()
    planned = plan(config, observe, folder if checkpoint else None, cores)
    if checkpoint and checkpoint.fingerprint != planned.dataset.fingerprint:
        raise InputError(
            f"The training data has changed since {folder} was checkpointed, so it cannot be resumed. "
            "To go on from its model with new data, start a run with model.init_from."
        )
    cluster = planned.config.cluster
    if not session and _needs_ray(cluster):
        session = _start_ray(cluster, stack)
    observe(Preparing("Compiling"))
    planned.programs(int(cluster.workers))
    group: Any
    if session:
        observe(Preparing("Starting workers"))
        session.wait()
        from trainer.cluster.group import RayGroup

        group = RayGroup(cluster, observe)
    else:
        group = Alone()
    stack.callback(group.close)
    if not checkpoint:
        save_definition(folder, planned.model, planned.dataset.encoder)
    files.replace(folder / CONFIG, configs.dump(planned.config))
    return Controller(planned, folder, group, checkpoints, checkpoint, observe, interrupts)
