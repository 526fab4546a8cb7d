"""Train models with SGD on CPUs. Names load on first use, so that the command line starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.api import Run, resume, train
    from trainer.errors import InputError, RunError
    from trainer.run import Predictor, load

__all__ = ["InputError", "Predictor", "Run", "RunError", "load", "resume", "train"]

_MODULES = {
    "InputError": "errors",
    "Predictor": "run",
    "Run": "api",
    "RunError": "errors",
    "load": "run",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
