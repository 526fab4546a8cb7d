"""From users' files and frames to encoded, memory-mapped rows. Names load on first use: workers never import Arrow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.data.dataset import Dataset, check_sources, prepare
    from trainer.data.encoder import Encoder
    from trainer.data.output import write
    from trainer.data.starter import starter_config
    from trainer.data.store import StoredRows
    from trainer.data.stream import batches
    from trainer.data.summary import ColumnSummary

__all__ = [
    "ColumnSummary",
    "Dataset",
    "Encoder",
    "StoredRows",
    "batches",
    "check_sources",
    "prepare",
    "starter_config",
    "write",
]

_MODULES = {
    "ColumnSummary": "summary",
    "Dataset": "dataset",
    "Encoder": "encoder",
    "StoredRows": "store",
    "batches": "stream",
    "check_sources": "dataset",
    "prepare": "dataset",
    "starter_config": "starter",
    "write": "output",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
