"""Where a model's functions come from, and how their errors point at the author's line."""

import contextlib
import functools
import importlib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import autodiff as ad
from autodiff.tensor import Array
from trainer.config import ModelConfig
from trainer.config.learning import FUNCTIONS, SETTINGS
from trainer.errors import InputError
from trainer.models.row import Row

MODULE = "shardgrad_model"  # the name under which a user's file runs


def task_loss(outputs: Array, row: Row) -> Array:
    """The loss of a model that defines none: squared error, or the cross-entropy of its logits."""
    if row.schema.task == "multiclass":
        return ad.nn.cross_entropy(outputs, row.target)
    if row.schema.task == "binary":
        return ad.nn.binary_cross_entropy(outputs[0], row.target)
    return (outputs[0] - row.target) ** 2


@dataclass(frozen=True)
class Source:
    """A model's functions, each with the options that it takes already given."""

    origin: str
    init: Callable[..., Any]
    predict: Callable[..., Any]
    loss: Callable[..., Any] | None = None


@contextlib.contextmanager
def opened(config: ModelConfig) -> Iterator[Source]:
    """The model's functions. Within the block, whatever a user's code raises becomes an InputError."""
    if config.type != "python":
        module = importlib.import_module(f"trainer.models.builtin.{config.type}")
        yield _source(f"model.type {config.type}", vars(module), config.model_dump(include={*SETTINGS}))
    elif isinstance(config.file, dict):
        if not all(map(callable, config.file.values())):
            raise InputError("This model was given as Python functions: pass them again, or set model.file to a file.")
        files = {getattr(getattr(function, "__code__", None), "co_filename", "") for function in config.file.values()}
        with _blamed_on(files, "The model"):
            yield _own_source("The model", config.file, config.options)
    else:
        path = str(config.file)
        with _blamed_on({path}, path), _executed(Path(path)) as module:
            yield _own_source(path, vars(module), config.options)


def _source(origin: str, names: Mapping[str, Any], options: dict[str, Any]) -> Source:
    functions = {name: names[name] for name in FUNCTIONS if callable(names.get(name))}
    for name, arguments in (("init", "rng, schema"), ("predict", "params, row")):
        if name not in functions:
            raise InputError(f"{origin} needs a function `{name}({arguments})`.")
    return Source(origin, **{name: functools.partial(f, **_taken(f, options)) for name, f in functions.items()})


def _own_source(origin: str, names: Mapping[str, Any], options: dict[str, Any]) -> Source:
    source = _source(origin, names, options)
    taken = {key for name in FUNCTIONS for key in getattr(getattr(source, name), "keywords", ())}
    if unknown := options.keys() - taken:
        raise InputError(f"{origin}: `init` has no argument `{min(unknown)}`, which model.options gives it.")
    return source


def _taken(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options that `function` names after its two fixed arguments."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return options
    return {parameter.name: options[parameter.name] for parameter in parameters if parameter.name in options}


@contextlib.contextmanager
def _executed(path: Path) -> Iterator[types.ModuleType]:
    """Runs a file afresh, able to import its neighbours as a script can."""
    try:
        code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    except OSError as error:
        raise InputError(f"Cannot read model.file {path}: {error.strerror}.") from None
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno or 1}: {error.msg}.") from None
    module = sys.modules[MODULE] = types.ModuleType(MODULE)  # dataclasses look their module up by name
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    try:
        exec(code, vars(module))
        yield module
    finally:
        sys.path.remove(str(path.parent))


@contextlib.contextmanager
def _blamed_on(files: set[str], origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        problem = error.args[0] if isinstance(error, KeyError) and error.args else error
        message = f"{type(error).__name__}: {problem}"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        if not frames:
            raise InputError(f"{origin}: {message}") from error
        last = frames[-1]
        raise InputError(f"{last.filename}, line {last.lineno}, in {last.name}: {message}\n    {last.line}") from error
