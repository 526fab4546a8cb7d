"""The failures that users are told about in a line or two, with no traceback."""


class InputError(ValueError):
    """A mistake in the config, the data or the model file. The message names the place and the way out."""


class RunError(RuntimeError):
    """Training started and could not finish."""


class Diverged(RunError):
    """The loss or the gradient is not finite."""

    def __str__(self) -> str:
        return (
            f"The loss or its gradient became NaN or infinite at step {self.args[0]}. The likely cause is too large a "
            "step: lower optimizer.lr, or set optimizer.clip_norm. In your own model, look for a log, root or division."
        )


class Lost(RunError):
    """A process died, hangs or cannot be reached. The run recovers from this."""


class Aborted(Lost):
    """A process left its steps because of what happened to another."""
