"""The failures that a user sees as one message, with no traceback."""

DIVERGED = "Training diverged: try lower learning rates, and look for huge observations."
FAULTY_ENVIRONMENT = "The environment must give finite numbers: mend it, or clip them in a wrapper."


class InputError(Exception):
    """Bad input, found before training. The message gives cause and remedy. Exit status 2."""


class RunError(Exception):
    """The run could not go on, for a reason that the message names. Exit status 1."""


class NotFiniteError(RunError):
    """A NaN or an infinity turned up in training."""

    def __init__(self, quantity: str, step: int, remedy: str = DIVERGED) -> None:
        super().__init__(quantity, step, remedy)

    def __str__(self) -> str:
        quantity, step, remedy = self.args
        return f"{quantity} is NaN or infinite at step {step}. {remedy}"
