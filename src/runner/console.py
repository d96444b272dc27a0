"""What a user sees: log lines, the progress bar and the closing summary."""

import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from logging.handlers import MemoryHandler
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from runner.runs.folder import Result

log = logging.getLogger("runner")

_SECONDS_BETWEEN_LINES = 30


class _Stderr(logging.Handler):
    """Looks up sys.stderr for every line, as the progress bar replaces it to stay at the bottom."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.capitalize()}: "
        try:
            print(label + self.format(record), file=sys.stderr, flush=True)
        except OSError:  # a closed terminal must not end the run
            self.handleError(record)


def log_to_stderr() -> None:
    if not any(isinstance(handler, _Stderr) for handler in log.handlers):
        log.addHandler(_Stderr())
        log.propagate = False


@contextmanager
def run_log() -> Iterator[Callable[[Path], None]]:
    """Hold log lines back until the yielded function names their file, if it ever does."""
    held = MemoryHandler(capacity=1, flushOnClose=False)

    def open_file(path: Path) -> None:
        file = logging.FileHandler(path, encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        held.setTarget(file)
        held.flush()

    level = log.level
    log.setLevel(level or logging.INFO)
    log.addHandler(held)
    try:
        yield open_file
    finally:
        log.removeHandler(held)
        log.setLevel(level)
        if held.target is not None:
            held.target.close()
        held.close()


class Progress:
    """A bar with the time left on a terminal, and plain lines in every case."""

    def __init__(self, first_step: int, total_steps: int, bar: bool = True) -> None:
        self._first_step, self._total = first_step, total_steps
        self._began = self._last_line = time.monotonic()
        self._on_terminal = bar and sys.stderr.isatty()
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("steps,"),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=Console(stderr=True),
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=total_steps, completed=first_step)

    def __enter__(self) -> "Progress":
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._on_terminal:
            self._bar.stop()

    def show(self, line: Mapping[str, float]) -> None:
        step, now = int(line["step"]), time.monotonic()
        self._bar.update(self._task, completed=step)
        overdue = not self._on_terminal and now - self._last_line > _SECONDS_BETWEEN_LINES
        if "eval/return_mean" not in line and not overdue:
            return
        self._last_line = now
        parts = [f"step {step:,} of {self._total:,}"]
        for key, form in (
            ("eval/return_mean", "return {:.1f}"),
            ("eval/score", "score {:.2f}"),
            ("time/steps_per_second", "{:,.0f} steps/s"),
        ):
            if key in line:
                parts.append(form.format(line[key]))
        if self._first_step < step < self._total:
            left = (now - self._began) * (self._total - step) / (step - self._first_step)
            parts.append(f"{timedelta(seconds=round(left))} left")
        log.info(" | ".join(parts))


def resume_command(folder: Path) -> str:
    return f"python -m runner {shlex.quote(f'resume={folder}')}"


def summary(result: Result, folder: Path) -> str:
    if result.status == "interrupted":
        return f"Interrupted at step {result.steps:,}. To go on:\n  {resume_command(folder)}"
    if result.status == "failed":
        return f"Failed at step {result.steps:,}. The run folder is {folder}"
    rows = [
        ("random return", result.random_return, ".1f"),
        ("expert return", result.expert_return, ".1f"),
        ("learner return", result.return_mean, ".1f"),
        ("score", result.score, ".3f"),
    ]
    return "\n".join(
        [
            f"Finished {result.steps:,} steps in {result.train_seconds:.1f} s on {result.device}.",
            *(
                f"  {name:<15}{'unknown' if value is None else format(value, form):>10}"
                for name, value, form in rows
            ),
            f"The policy and the record of the run are in {folder}",
        ]
    )
