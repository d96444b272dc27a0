"""A failure to write a run's folder, as one message that says how to go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.errors import RunError
from runner.runs.summary import resume_command


@contextmanager
def recording(what: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        # torch raises its own error while it handles the system's, which says more.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise RunError(
            f"Cannot write {what} in {folder}: {cause.strerror or cause}. Earlier checkpoints are "
            f"whole. Free some space or mend the disk, then: {resume_command(folder)}"
        ) from None
