"""The failures that users are told about in a line or two, with no traceback."""


class InputError(ValueError):
    """A mistake in the config, the data or the model file. The message names the place and the way out."""


class RunError(RuntimeError):
    """Training started and could not finish."""
