"""Where log lines go: to stderr, and to a run's train.log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path

from runner.system import notebook

log = logging.getLogger("runner")


class _Stderr(logging.Handler):
    """Looks up sys.stderr for every line, as the progress bar replaces it to stay at the bottom."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.capitalize()}: "
        if getattr(record, "in_bar", False):
            return
        # A notebook paints stderr red.
        file = sys.stdout if not label and notebook.is_running() else sys.stderr
        try:
            print(label + self.format(record), file=file, flush=True)
        except OSError:  # a closed terminal must not end the run
            self.handleError(record)


class _File(logging.FileHandler):
    """A disk that fails is reported once, by the next write to the run's record."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def log_level(name: str, level: int) -> Iterator[None]:
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


def log_to_stderr() -> None:
    if not any(isinstance(handler, _Stderr) for handler in log.handlers):
        log.addHandler(_Stderr())
        log.propagate = False


@contextmanager
def run_log() -> Iterator[Callable[[Path], None]]:
    """Hold log lines back until the yielded function names their file, if it ever does."""
    held = MemoryHandler(capacity=1, flushOnClose=False)

    def open_file(path: Path) -> None:
        file = _File(path, encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        held.setTarget(file)
        held.flush()

    log.addHandler(held)
    try:
        with log_level(log.name, log.level or logging.INFO):
            yield open_file
    finally:
        log.removeHandler(held)
        if held.target is not None:
            held.target.close()
        held.close()
