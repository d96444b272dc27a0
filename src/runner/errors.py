"""The failures that a user sees as one message, with no traceback."""

import traceback
from importlib.util import find_spec

DIVERGED = "Training diverged: try lower learning rates, and look for huge observations."
FAULTY_ENVIRONMENT = "The environment must give finite numbers: mend it, or clip them in a wrapper."


def described(error: BaseException) -> str:
    """Its type, its words and where it was raised, for a message that has no traceback."""
    while error.__cause__ or (type(error.__context__) is type(error) and error.__context__):
        error = error.__cause__ or error.__context__ or error  # Gymnasium raises some anew
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames[1:] if "site-packages" not in frame.filename] or frames
    words = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return f"{words}, at {own[-1].filename}:{own[-1].lineno}" if own else words


def require(package: str, extra: str, what: str) -> None:
    if not find_spec(package):
        command = f"pip install '.[{extra}]'"
        raise InputError(f"{what} needs {package}. In gail-runner's folder, run: {command}")


class InputError(Exception):
    """Bad input, found before training. The message gives cause and remedy. Exit status 2."""


class RunError(Exception):
    """The run could not go on, for a reason that the message names. Exit status 1."""


class EnvironmentFailure(RunError):
    """The environment raised an exception, or its process ended. Training's own state is whole."""


class NotFiniteError(RunError):
    """A NaN or an infinity turned up in training."""

    def __init__(self, quantity: str, step: int, remedy: str = DIVERGED) -> None:
        super().__init__(quantity, step, remedy)

    def __str__(self) -> str:
        quantity, step, remedy = self.args
        return f"{quantity} is NaN or infinite at step {step}. {remedy}"
