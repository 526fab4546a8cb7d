"""The parameters that every peer starts from, so that their losses can be compared."""

import numpy as np

from benchmarks.training.workloads import Workload


def layers(workload: Workload) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's weight, as (inputs, outputs), and bias."""
    rng = np.random.default_rng(0)
    return [
        (rng.normal(scale=inputs**-0.5, size=(inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in workload.layers
    ]


def table(workload: Workload) -> np.ndarray:
    """The embeddings of all hashed columns, in one table so that a step needs one gather."""
    shape = (workload.hashed * workload.buckets, workload.embedding_dim)
    return 0.01 * np.random.default_rng(1).standard_normal(shape, dtype=np.float32)
