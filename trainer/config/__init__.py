"""The config: one typed schema, read from YAML or a dict."""

from trainer.config.data import DataConfig
from trainer.config.learning import ModelConfig, OptimizerConfig, TrainingConfig
from trainer.config.load import dump, load
from trainer.config.schema import CheckpointConfig, ClusterConfig, Config, MetricsConfig

__all__ = [
    "CheckpointConfig",
    "ClusterConfig",
    "Config",
    "DataConfig",
    "MetricsConfig",
    "ModelConfig",
    "OptimizerConfig",
    "TrainingConfig",
    "dump",
    "load",
]
