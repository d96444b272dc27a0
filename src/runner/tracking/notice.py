"""What the user is told when the store fails."""

import shlex
from pathlib import Path

from runner.errors import InputError, RunError
from runner.tracking.uri import redact


def explain(error: BaseException) -> str:
    """One line about a failure of the store, with no secrets."""
    if not isinstance(error, InputError | RunError):
        while cause := error.__cause__ or (not error.__suppress_context__ and error.__context__):
            error = cause
    text = " ".join(redact(str(error)).split()) or type(error).__name__
    return text[:300].rstrip(".")


def trouble_notice(uri: str, cause: str, folder: Path) -> str:
    return (
        f"MLflow at {redact(uri)} is not being updated ({cause}). Training is not affected, and "
        "the folder keeps everything. To send what MLflow missed, run: "
        f"python -m runner sync {shlex.quote(f'run={folder}')}"
    )
