"""The progress display of runs and sweeps: bars on a terminal, one in a notebook, or log lines."""

import logging
import math
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple

from rich import progress as rich
from rich.console import Console

from runner.system import notebook

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_BARS = 30, 0.3


class Bar(NamedTuple):
    done: float
    total: float
    note: str = ""


class Progress(rich.Progress):
    def __init__(self, bars: bool = True) -> None:
        super().__init__(
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
            rich.TimeRemainingColumn(),
            rich.TextColumn("left  {task.fields[note]}", markup=False),
            console=Console(stderr=True, soft_wrap=True, force_jupyter=False),
            refresh_per_second=2,
            speed_estimate_period=600,
            transient=True,
            redirect_stdout=False,
            disable=not (bars and sys.stderr.isatty()),
        )
        self._last_line, self._last_bar = time.monotonic(), -math.inf
        self._slot = notebook.Slot() if bars and notebook.is_running() else None

    def show(self, bars: Mapping[str, Bar], line: str, always: bool = False) -> None:
        """`bars` replace those on show. Without a terminal, `line` stands in for them."""
        shown = {task.description: task.id for task in self.tasks}
        for name in shown.keys() - bars.keys():
            self.remove_task(shown[name])
        for name, (done, total, note) in bars.items():
            if name in shown:
                self.update(shown[name], total=total, completed=done, note=note)
            else:
                self.add_task(name, total=total, completed=int(done), note=note)
        if self._slot and (always or time.monotonic() - self._last_bar > _SECONDS_BETWEEN_BARS):
            self._last_bar, (done, total, _) = time.monotonic(), next(iter(bars.values()))
            self._slot.show_bar(done / total, line)
        if always or (self.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES):
            self._last_line = time.monotonic()
            log.info(line, extra={"in_bar": bool(self._slot)})

    def stop(self) -> None:
        if not self.disable:  # rich would print an empty line
            super().stop()
