"""Errors in traced code, and the line of the user's that caused them."""

import traceback
from pathlib import Path

import numpy as np

_LIBRARIES = (Path(__file__).parent, Path(np.__file__).parent)


class TraceError(TypeError):
    """Traced code did something that a graph cannot record."""


def user_line(error: BaseException) -> str | None:
    """`file:line: source` of the innermost frame of `error` that is neither ours nor NumPy's."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES)):
            return f"{frame.filename}:{frame.lineno}: {frame.line}".removesuffix(": ")
    return None


def locate(error: Exception) -> Exception:
    """The error to raise in place of one that escaped from a traced function, with a note of the user's line."""
    if isinstance(error, ValueError) and isinstance(error.__cause__, TraceError):  # NumPy rewords this one
        advice = "a traced value cannot be stored in a NumPy array; use np.stack, or x = ad.at(x)[i].set(value)"
        error = TraceError(advice).with_traceback(error.__traceback__)
    if isinstance(error, ValueError) and "read-only" in str(error) and not hasattr(error, "__notes__"):
        error.add_note("a large array is read-only while a gradient depends on it: write to a copy")
    line = user_line(error)
    if line and f"at {line}" not in getattr(error, "__notes__", ()):
        error.add_note(f"at {line}")
    return error
