"""From a config to all that a run needs before it has workers: the data, the model and the settled defaults."""

import functools
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from trainer import models, optim
from trainer.config import Config
from trainer.cores import usable_cores
from trainer.data import Dataset, prepare
from trainer.defaults import settle
from trainer.errors import InputError
from trainer.events import Note, Observer, Preparing
from trainer.models import Model
from trainer.order import Order
from trainer.run import folder as saved
from trainer.worker.cost import Cost
from trainer.worker.programs import Programs

# For `workers: auto`. They are fixed, not measured, so that a config gives the same bits every time.
SECONDS_PER = {"row": 60e-9, "product": 7e-11, "element": 3e-10, "lookup": 25e-9, "parameter": 5e-10}
WORTH_RAY_SECONDS = 6
WORTH_A_WORKER_SECONDS = 25e-6  # of each step
ROWS_PER_WORKER = 16


@dataclass
class Plan:
    config: Config
    dataset: Dataset
    model: Model
    parameters: list[np.ndarray]  # to start from; empty where a checkpoint has them
    _programs: dict[int, Programs] = field(default_factory=dict)

    @functools.cached_property
    def order(self) -> Order:
        rows = len(self.dataset.train)
        return Order(rows, min(self.config.training.batch_size or rows, rows), self.config.seed)

    @property
    def total_steps(self) -> int:
        training = self.config.training
        return min(filter(None, (training.max_steps, (training.epochs or 0) * self.order.steps_per_epoch)))

    @property
    def memory_bytes(self) -> int:
        """Of the shards' state and the workers' gradients, and the controller's copy of the parameters."""
        total, dense = sum(map(math.prod, self.model.shapes.values())), Cost.of(self.model).dense
        kinds = 2 + len(optim.build(self.config.optimizer).slots) + (self.dataset.validation is not None)
        per_worker = 2 if self.config.training.mode == "async" else 1
        return (kinds * total + per_worker * int(self.config.cluster.workers) * dense) * self.model.dtype.itemsize

    def programs(self, workers: int) -> Programs:
        """Compiled once here, and sent to all the workers."""
        rows = self.order.largest_share(workers)
        if rows not in self._programs:
            lengths = (np.diff(column.offsets) for column in self.dataset.train.open().bags.values())
            entries = [max(int(np.partition(each, -rows)[-rows:].sum()), 1) for each in lengths]
            # A host whose workers have no lanes pads its steps with a row of zeros.
            masked = self.config.data.weight is not None or self.order.lanes < int(self.config.cluster.workers)
            self._programs[rows] = Programs(self.model, rows, entries, self.config.cluster.cpus_per_worker, masked)
        return self._programs[rows]

    def useful_workers(self, cores: int) -> int:
        step = self._step_seconds()
        if step * self.total_steps < WORTH_RAY_SECONDS:
            return 1
        return max(min(cores, self.order.batch_size // ROWS_PER_WORKER, int(step / WORTH_A_WORKER_SECONDS)), 1)

    def _step_seconds(self) -> float:
        """A rough guess, for one core."""
        cost = Cost.of(self.model)
        entries = sum(len(column.indices) for column in self.dataset.train.open().bags.values()) / self.order.rows
        counts = {"product": cost.products, "element": cost.elements, "lookup": cost.lookups + cost.pools * entries}
        row = SECONDS_PER["row"] + sum(SECONDS_PER[name] * count for name, count in counts.items())
        return row * self.order.batch_size + cost.dense * SECONDS_PER["parameter"]


def plan(config: Config, observe: Observer, resumed: Path | None = None, cores: int | None = None) -> Plan:
    """A run that is `resumed` from a checkpoint keeps the encoder and the graphs in its folder."""
    origin = resumed or config.model.init_from
    dataset = prepare(
        config.data,
        seed=config.seed,
        precision=config.training.precision,
        encoder=saved.load_encoder(origin) if origin else None,
        progress=lambda activity, fraction: observe(Preparing(activity, fraction)),
    )
    for note in dataset.notes:
        observe(Note(note))
    config = settle(config, dataset.encoder.schema, len(dataset.train))
    parameters: list[np.ndarray] = []
    if resumed:
        model = saved.load_model(resumed)
    else:
        model, parameters = models.build(config, dataset.encoder.schema)
        parameters = saved.initial_from(origin, model) if origin else parameters

    planned = Plan(config, dataset, model, parameters)
    cluster, training = config.cluster, config.training
    if cluster.workers == "auto":
        workers = planned.useful_workers((cores or usable_cores()) // cluster.cpus_per_worker)
        cluster = cluster.model_copy(update={"workers": workers})
    if training.mode == "async" and training.max_staleness is None:
        training = training.model_copy(update={"max_staleness": max(8, 2 * int(cluster.workers))})
    planned.config = config.model_copy(update={"cluster": cluster, "training": training})
    if not cluster.address and planned.memory_bytes > (total := psutil.virtual_memory().total):
        raise InputError(
            f"The model and its optimizer need {planned.memory_bytes / 1e9:.1f} GB, and this machine has "
            f"{total / 1e9:.1f}. Lower model.embedding_dim, model.hidden or the `buckets` under data.features."
        )
    return planned
