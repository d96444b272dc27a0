"""A sweep's progress. It is read from the jobs' folders, so it is the same under every launcher."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from runner.runs.folder import RunFolder
from runner.sweeps.outcomes import Outcome, outcome_of
from runner.sweeps.plan import Plan, SweepFolder

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30
_MOST_BARS = 16
_WORTH_TELLING = re.compile(r"\S+ \S+ (?:(WARNING) |INFO (?=Device: |Resuming ))(.*)")


class _Tail:
    """The whole lines that were added to a file since the last look."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path, self._offset = path, offset

    def read(self) -> list[str]:
        size = _stat(self._path)[0]
        if size < self._offset:  # a resume has cut it back
            self._offset = 0
        if size == self._offset:
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        return whole.decode(errors="replace").splitlines()


class _Watch:
    """One job. What its folder held before this launch is no news."""

    def __init__(self, folder: RunFolder, total: object) -> None:
        self.folder = folder
        self.total = total if isinstance(total, int) and total > 0 else 1
        self.log = _Tail(folder.log_file, _stat(folder.log_file)[0])
        self.metrics = _Tail(folder.metrics_file)
        self.result_stamp = _stat(folder.result_file)
        self.running = False
        self.step, self.score = 0, ""
        self.bar: bars.TaskID | None = None

    def read_metrics(self) -> None:
        for text in self.metrics.read():
            try:
                line = json.loads(text)
                self.step = int(line["step"])
            except (ValueError, KeyError, TypeError):  # read from its middle, after a resume
                continue
            if "eval/score" in line:
                self.score = f"score {line['eval/score']:.2f}"

    def has_new_result(self) -> bool:
        before, self.result_stamp = self.result_stamp, _stat(self.folder.result_file)
        return self.result_stamp not in (before, (0, 0))


class SweepProgress:
    """A line when a job ends or warns; between them, bars on a terminal and lines in a log."""

    def __init__(self, sweep: SweepFolder, plan: Plan, numbers: Sequence[int]) -> None:
        self._sweep, self._plan = sweep, plan
        self._watches = {
            number: _Watch(
                sweep.of(plan.jobs[number]),
                plan.changes.get("total_steps", plan.jobs[number].settings.get("total_steps")),
            )
            for number in numbers
        }
        self._told: set[str] = set()
        self._last_line = time.monotonic()
        self._on_terminal = sys.stderr.isatty()
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.fields[note]}"),
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=600,
        )
        self._whole = self._bars.add_task(
            "all jobs", total=len(plan.jobs), completed=self._ended(), note=""
        )

    def __enter__(self) -> "SweepProgress":
        if self._on_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._on_terminal:
            self._bars.stop()

    def show_cursor(self) -> None:
        """For an exit from a signal handler, where rich's own writing may have been cut short."""
        if self._on_terminal:
            os.write(2, b"\x1b[?25h\n")

    def look(self) -> None:
        for number, watch in list(self._watches.items()):
            for line in watch.log.read():
                watch.running = True
                self._pass_on(number, line)
            if watch.running:
                watch.read_metrics()
            if watch.has_new_result():
                self._note_end(number, outcome_of(self._sweep, self._plan, self._plan.jobs[number]))
        if self._on_terminal:
            self._draw()
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            running = [
                f"{self._plan.jobs[number].name} at {watch.step / watch.total:.0%}"
                for number, watch in self._running()[:_MOST_BARS]
            ]
            self._say(" | ".join(running) or "waiting for a job to start")

    def _pass_on(self, number: int, line: str) -> None:
        """What many jobs say alike is passed on once."""
        match = _WORTH_TELLING.fullmatch(line)
        if not match:
            return
        gist = match[2].replace(str(self._watches[number].folder.path), "")
        if gist not in self._told or gist.startswith("Resuming"):
            self._told.add(gist)
            level = logging.WARNING if match[1] else logging.INFO
            log.log(level, f"{self._plan.jobs[number].name}: {match[2]}")

    def _note_end(self, number: int, outcome: Outcome) -> None:
        watch, result = self._watches[number], outcome.result
        if watch.bar is not None:
            self._bars.remove_task(watch.bar)
        watch.running, watch.bar = False, None
        detail = ""
        if outcome.status in ("finished", "failed"):  # any other may be requeued
            del self._watches[number]
        if outcome.error:
            detail = f": {outcome.error}"
        elif result and outcome.status != "finished":
            detail = f" at step {result.steps:,}"
        elif result and result.score is not None:
            detail = f", score {result.score:.3f}"
        self._say(f"{outcome.job.name} {outcome.status}{detail}")

    def _draw(self) -> None:
        running = self._running()
        for number, watch in running[:_MOST_BARS]:
            if watch.bar is None:
                name = self._plan.jobs[number].name
                watch.bar = self._bars.add_task(
                    name, total=watch.total, completed=watch.step, note=""
                )
            self._bars.update(watch.bar, completed=watch.step, note=watch.score)
        done = self._ended() + sum(min(1, watch.step / watch.total) for _, watch in running)
        note = f"{self._ended()} of {len(self._plan.jobs)} ended"
        self._bars.update(self._whole, completed=done, note=note, refresh=True)

    def _running(self) -> list[tuple[int, _Watch]]:
        return [(number, watch) for number, watch in self._watches.items() if watch.running]

    def _ended(self) -> int:
        return len(self._plan.jobs) - len(self._watches)

    def _say(self, text: str) -> None:
        self._last_line = time.monotonic()
        log.info(f"[{self._ended()}/{len(self._plan.jobs)}] {text}")


def _stat(path: Path) -> tuple[int, int]:
    """Size and time of the last change; zeros for a file that is not there."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
