"""Running a model over rows, and the metrics of its predictions."""

from trainer.evaluation.scorer import Scorer
from trainer.evaluation.tally import Tally, metrics

__all__ = ["Scorer", "Tally", "metrics"]
