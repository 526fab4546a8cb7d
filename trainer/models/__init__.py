"""Models: per-sample functions in plain NumPy, built in or the user's own, traced once into graphs."""

from trainer.models.model import Model, Sample
from trainer.models.row import Row
from trainer.models.tracing import build

__all__ = ["Model", "Row", "Sample", "build"]
