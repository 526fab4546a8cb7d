"""The whole config, and the sections that say where and how a run is carried out."""

from typing import Annotated, Literal

from pydantic import Field

from trainer.config.data import DataConfig
from trainer.config.learning import ModelConfig, OptimizerConfig, TrainingConfig
from trainer.config.section import Section, Text

Processes = Annotated[int, Field(ge=1, le=720)]  # a worker needs one of the 720 lanes of rows


class ClusterConfig(Section):
    workers: Processes | Literal["auto"] = Field(
        default="auto", description="auto: as many as make this job faster. With no address, 1 starts no Ray."
    )
    cpus_per_worker: int = Field(default=1, ge=1, description="Cores for each worker, which share its gradient.")
    resources: dict[str, float] = Field(default_factory=dict, description="Other Ray resources for each worker.")
    servers: Processes | Literal["colocated"] = Field(
        default="colocated", description="A server shard inside each worker, or a number of dedicated server actors."
    )
    address: Text | None = Field(
        default=None, description="An existing Ray cluster's host:port; default a private one."
    )
    max_restarts: int = Field(
        default=3, ge=0, description="Recoveries in a row, with no checkpoint between them, before the run fails."
    )

    @property
    def needs_ray(self) -> bool:
        """For certain: `workers: auto` may come to need it too."""
        return bool(self.address) or self.workers not in (1, "auto") or self.servers != "colocated"

    def demand(self, auto_workers: int = 1) -> dict[str, float]:
        """The Ray resources of all the run's processes."""
        workers = auto_workers if self.workers == "auto" else self.workers
        cpus = workers * self.cpus_per_worker + (0 if self.servers == "colocated" else self.servers)
        return {name: workers * amount for name, amount in self.resources.items()} | {"CPU": cpus}


class CheckpointConfig(Section):
    every_seconds: float | None = Field(
        default=None, gt=0, description="The time between checkpoints. Default: 60, or more to cost under 2% of it."
    )
    every_steps: int | None = Field(default=None, ge=1, description="Steps between checkpoints, in place of the time.")
    keep: int = Field(default=2, ge=1, description="How many checkpoints to keep.")
    storage: Annotated[Text, Field(pattern="^s3://.")] | None = Field(
        default=None, description="An s3:// prefix to keep them under, in place of the run folder."
    )


class MetricsConfig(Section):
    port: int = Field(
        default=9464, ge=0, le=65535, description="The Prometheus port; a taken default falls to a free one."
    )
    host: Text = Field(default="127.0.0.1", description="The address that metrics are served on.")


class Config(Section):
    name: Text = Field(default="run", min_length=1, description="The run's name. Default: the config file's stem.")
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Decides the split, the order of rows and the first parameters."
    )
    output: Text | None = Field(default=None, description="The run folder. Default: a new folder under runs/.")
    data: DataConfig = Field(description="The rows to learn from.")
    model: ModelConfig = Field(default_factory=ModelConfig, description="What is trained.")
    optimizer: OptimizerConfig = Field(default_factory=OptimizerConfig, description="How parameters are updated.")
    training: TrainingConfig = Field(default_factory=TrainingConfig, description="How long, and in which mode.")
    cluster: ClusterConfig = Field(default_factory=ClusterConfig, description="Where it runs.")
    checkpoint: CheckpointConfig = Field(default_factory=CheckpointConfig, description="When state is saved.")
    metrics: MetricsConfig = Field(default_factory=MetricsConfig, description="Where Prometheus scrapes.")
