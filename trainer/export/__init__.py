"""A trained model, with its preprocessing, as one ONNX file."""

import importlib.util
import os
from pathlib import Path

from trainer.atomic import replacing
from trainer.errors import InputError
from trainer.run.folder import Folder

__all__ = ["export"]

MAX_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the graph


def export(folder: Folder, path: str | os.PathLike[str]) -> None:
    """Writes the model of the run in `folder`: an input for each raw column, and the outputs of `predict`."""
    if importlib.util.find_spec("onnx") is None:
        raise InputError("Exporting needs the extra `onnx`: pip install onnx")
    from trainer.export.pipeline import pipeline
    from trainer.run import load

    predictor, path = load(folder), Path(path)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"The name of the exported file should end with .onnx, and {path} does not.")
    if sum(param.nbytes for param in predictor.parameters.values()) > MAX_BYTES:
        raise InputError("An ONNX file holds at most 2 GB. Use fewer buckets, or serve with trainer.load(RUN).predict.")
    content = pipeline(predictor).SerializeToString()
    try:
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
