"""A run's saved model: writing it, and reading it back to predict."""

from trainer.run.folder import initial_from, load_model, save_model
from trainer.run.predictor import Predictor, load

__all__ = ["Predictor", "initial_from", "load", "load_model", "save_model"]
