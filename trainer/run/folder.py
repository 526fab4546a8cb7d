"""The files of a saved model. They are JSON and safetensors, so reading them runs none of their author's code."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors
from safetensors.numpy import load_file, save_file

from trainer.atomic import replacing
from trainer.errors import InputError
from trainer.models import Model

if TYPE_CHECKING:
    from trainer.data import Encoder

FORMAT = 1
PARAMETERS = "model.safetensors"
GRAPH = "graph.safetensors"  # the constants, with the graphs and the format as JSON in its metadata
ENCODER = "encoder.json"

Folder = str | os.PathLike[str]


def save_model(folder: Folder, model: Model, params: Sequence[np.ndarray], encoder: Encoder) -> None:
    """Each file is replaced whole, and the parameters last: a folder that has them has a model that loads."""
    save_definition(folder, model, encoder)
    with replacing(Path(folder, PARAMETERS)) as path:
        save_file({name: np.asarray(x, order="C") for name, x in zip(model.names, params, strict=True)}, path)


def save_definition(folder: Folder, model: Model, encoder: Encoder) -> None:
    """All but the parameters, which is what a run needs beside a checkpoint."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    data, constants = model.to_data()
    with replacing(folder / ENCODER) as path:
        encoder.save(path)
    with replacing(folder / GRAPH) as path:
        save_file(constants, path, {"model": json.dumps({"format": FORMAT} | data)})


def load_model(folder: Folder) -> Model:
    """The graphs alone, without parameters."""
    with _reading(folder, GRAPH) as path, safetensors.safe_open(path, "numpy") as file:
        data = json.loads(file.metadata()["model"])
        if data["format"] > FORMAT:
            raise InputError(
                f"{folder} was written by a newer shardgrad (format {data['format']}). Upgrade to read it."
            )
        return Model.from_data(data, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118


def load_encoder(folder: Folder) -> Encoder:
    from trainer.data import Encoder  # brings in pyarrow

    with _reading(folder, ENCODER) as path:
        return Encoder.load(path)


def load_parameters(folder: Folder, model: Model) -> list[np.ndarray]:
    """The saved parameters in the order and precision of `model`, which they must fit."""
    with _reading(folder, PARAMETERS) as path:
        saved = load_file(path)
    shapes, wanted = {name: param.shape for name, param in saved.items()}, model.shapes
    for name in wanted | shapes:
        if shapes.get(name) != wanted.get(name):
            raise InputError(
                f"{path} does not fit the model: `{name}` is {shapes.get(name, 'absent')} there, "
                f"and {wanted.get(name, 'absent')} in the model."
            )
    return [saved[name].astype(model.dtype, copy=False) for name in model.names]


def initial_from(folder: Folder, model: Model) -> list[np.ndarray]:
    """An earlier run's parameters, for `model.init_from`."""
    load_model(folder)  # checks the format
    try:
        return load_parameters(folder, model)
    except InputError as error:
        raise InputError(f"model.init_from: {error} Use the `model` section of that run's config.yaml.") from None


@contextlib.contextmanager
def _reading(folder: Folder, name: str) -> Iterator[Path]:
    path = Path(folder, name)
    if not path.is_file():
        if (path.parent / "checkpoints").is_dir() and not (path.parent / PARAMETERS).exists():
            raise InputError(
                f"{folder} has no saved model yet. `shardgrad resume {folder}` finishes a stopped run; with "
                "training.max_steps=1 it only saves the model of the last checkpoint."
            )
        raise InputError(f"{folder} is not the folder of a trained model: it has no {name}.")
    try:
        yield path
    except InputError:
        raise
    except Exception as error:  # whatever a damaged file makes its reader raise
        raise InputError(f"{path} is damaged or unreadable ({type(error).__name__}: {error}).") from error
