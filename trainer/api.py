"""`train` and `resume`: the run folder, Ray and the monitors, set up around a Controller."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trainer import config as configs
from trainer.atomic import replace_text
from trainer.claim import CONFIG, locked, new_folder
from trainer.cluster.session import Session, connect, free_cpus
from trainer.config import ClusterConfig, Config
from trainer.cores import usable_cores
from trainer.data import check_sources
from trainer.errors import InputError, RunError
from trainer.events import Ended, Note, Observer, Preparing
from trainer.interrupts import Interrupts
from trainer.monitor.watcher import watch

if TYPE_CHECKING:
    from trainer.controller import Controller

SUMMARY = "summary.json"
# What `resume` may change. Data may have moved; whether it is the same is checked by its content.
FREE_KEYS = re.compile(
    r"(cluster|checkpoint|metrics)(\..+)?|training\.(epochs|max_steps|early_stopping|evaluate_every_steps)"
    r"|data\.(train|validation|test)"
)
Source = str | os.PathLike[str] | Mapping[str, Any] | Config


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and what its summary.json holds. It serves as the path of that folder."""

    path: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


def train(config: Source, overrides: Sequence[str] = (), *, show: bool = True) -> Run:
    """Trains from a YAML file or a dict, with overrides such as "training.epochs=3". `show` prints the progress.

    Raises InputError for a mistake in the config or the data, and RunError if training fails. After Ctrl-C it
    writes a checkpoint and raises KeyboardInterrupt.
    """
    if overrides or not isinstance(config, Config):
        config = configs.load(config, overrides)
    check_sources(config.data)
    with new_folder(config) as folder:
        return _carry_out(config, folder, show)


def resume(run: str | os.PathLike[str], overrides: Sequence[str] = (), *, show: bool = True) -> Run:
    """Continues a stopped, killed or finished run from its last checkpoint, on any number of workers."""
    folder = Path(run).absolute()
    if not (folder / CONFIG).is_file():
        raise InputError(f"{run} is not a run folder: it has no {CONFIG}.")
    config = configs.load(folder / CONFIG, overrides)
    check_resumable(overrides)
    check_sources(config.data)
    with locked(folder):
        return _carry_out(config, folder, show)


def check_resumable(overrides: Sequence[str]) -> None:
    for key in (override.partition("=")[0].strip() for override in overrides):
        if not FREE_KEYS.fullmatch(key):
            raise InputError(
                f"A resumed run cannot change {key}: only cluster.*, checkpoint.*, metrics.* and the length of "
                "training. To go on from its model with other settings, start a run with model.init_from."
            )


def _start_ray(cluster: ClusterConfig, stack: contextlib.ExitStack) -> Session:
    demand = cluster.demand()
    return stack.enter_context(connect(cluster.address, int(demand.pop("CPU")), demand, preload=["trainer.member"]))


def _carry_out(config: Config, folder: Path, show: bool) -> Run:
    config, interrupts = config.model_copy(update={"output": str(folder)}), Interrupts()
    with interrupts.caught(), contextlib.ExitStack() as stack:
        session = None
        if config.cluster.address or (config.cluster.workers != "auto" and config.cluster.needs_ray):
            session = _start_ray(config.cluster, stack)  # it starts while the rest is imported, read and compiled
        observe = stack.enter_context(watch(config, folder, show=show))
        controller = _prepare(config, folder, session, observe, interrupts, stack)

        state: Literal["finished", "stopped", "failed"] = "failed"
        message = None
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
                    replace_text(folder / SUMMARY, json.dumps(summary, indent=2) + "\n", durable=True)
            observe(Ended(state, summary if controller.has_started else {}, message))
    if state == "stopped":
        step, saved = summary["steps"], controller.saved_step
        whence = "it" if saved == step else f"from step {saved:,}"
        raise KeyboardInterrupt(f"Stopped at step {step:,}. `shardgrad resume {folder}` continues {whence}.")
    return Run(folder, summary)


def _prepare(
    config: Config,
    folder: Path,
    session: Session | None,
    observe: Observer,
    interrupts: Interrupts,
    stack: contextlib.ExitStack,
) -> "Controller":
    from trainer.checkpoint import Checkpoints
    from trainer.controller import Controller
    from trainer.group import Alone
    from trainer.plan import plan
    from trainer.run.folder import save_definition

    checkpoints = stack.enter_context(contextlib.closing(Checkpoints(folder, config.checkpoint, observe)))
    is_new = not (folder / CONFIG).exists()
    checkpoint = None if is_new else checkpoints.latest()
    if not (is_new or checkpoint):
        _check_restartable(config, folder, checkpoints.root)
        observe(Note("The run has no checkpoint, so it starts from step 0."))
    planned = plan(config, observe, folder if checkpoint else None, _cores(config.cluster, session))
    if checkpoint and checkpoint.fingerprint != planned.dataset.fingerprint:
        raise InputError(
            f"The validation or training data has changed since {folder} was checkpointed, so it cannot be resumed. "
            "To go on from its model with new data, start a run with model.init_from."
        )
    cluster = planned.config.cluster
    if not session and cluster.needs_ray:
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
    if is_new:
        checkpoints.take()
    if not checkpoint:
        save_definition(folder, planned.model, planned.dataset.encoder)
    replace_text(folder / CONFIG, configs.dump(planned.config), durable=True)
    return Controller(planned, folder, group, checkpoints, checkpoint, observe, interrupts)


def _check_restartable(config: Config, folder: Path, root: str) -> None:
    """Starting again is right only for a run that ended before its first checkpoint."""
    from trainer.run.folder import PARAMETERS

    if (folder / PARAMETERS).exists():
        raise InputError(
            f"There is no checkpoint in {root}, so {folder} cannot be resumed. "
            "To go on from its model, start a run with model.init_from."
        )
    if config.checkpoint.storage != configs.load(folder / CONFIG).checkpoint.storage:
        raise InputError(f"checkpoint.storage: there is no checkpoint in {root}. Copy the run's checkpoints there.")


def _cores(cluster: ClusterConfig, session: Session | None) -> int:
    """What `workers: auto` may take."""
    if session and cluster.address and cluster.workers == "auto":
        session.wait()
        from trainer.cluster.group import cluster_cpus

        return cluster_cpus()
    free = free_cpus()
    return usable_cores() if free is None else max(min(free, usable_cores()), 1)
