"""A sweep's progress. It is read from the jobs' folders, so it is the same under every launcher."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.runs.metrics import read_rows, whole_lines
from runner.runs.summary import headline
from runner.sweeps.outcomes import Outcome, outcome_of
from runner.sweeps.plan import Job, Plan, SweepFolder
from runner.system.files import stamp
from runner.system.progress import Bar, Progress

log = logging.getLogger(__name__)

_MOST_BARS = 16
_WORTH_TELLING = re.compile(r"\S+ \S+ (?:(WARNING) |INFO (?=Device: |Resuming ))(.*)")


class _Watch:
    """One job. What its folder held before this launch is no news."""

    def __init__(self, job: Job, folder: RunFolder, total: object) -> None:
        self.job, self.folder, self.running = job, folder, False
        self.bar = Bar(0, total if isinstance(total, int) and total > 0 else 1)
        self._log_offset, self._metrics_offset = stamp(folder.log_file)[0], 0
        self._result_stamp = stamp(folder.result_file)

    def new_log_lines(self) -> Iterator[str]:
        for line, end in whole_lines(self.folder.log_file, self._log_offset):
            self._log_offset = end
            if not self.running:  # a resume cuts metrics.jsonl back before its first line
                self.running, self._metrics_offset = True, 0
            yield line.decode(errors="replace").rstrip()

    def read_metrics(self) -> None:
        with suppress(InputError):
            for row, end in read_rows(self.folder.metrics_file, self._metrics_offset):
                note = headline(row, "eval/") or self.bar.note
                self.bar, self._metrics_offset = Bar(row["step"], self.bar.total, note), end

    def has_new_result(self) -> bool:
        before, self._result_stamp = self._result_stamp, stamp(self.folder.result_file)
        return self._result_stamp not in (before, (0, 0))


class SweepProgress(Progress):
    """A line when a job ends or warns, and between them a bar for each job that runs."""

    def __init__(self, sweep: SweepFolder, total: int) -> None:
        """`total` is the number of jobs that there will be."""
        super().__init__()
        self._sweep, self._total = sweep, total
        self._told: set[str] = set()

    def watch(self, plan: Plan, numbers: Sequence[int]) -> None:
        """These jobs are about to be launched."""
        sweep, self._plan = self._sweep, plan
        self._ended_before = sum(
            outcome_of(sweep, plan, job).has_ended
            for number, job in enumerate(plan.jobs)
            if number not in numbers
        )
        self._launched = len(numbers)
        self._watches = [
            _Watch(job, sweep.of(job), (job.settings | plan.changes).get("total_steps"))
            for job in (plan.jobs[number] for number in numbers)
        ]

    def show_cursor(self) -> None:
        """For an exit from a signal handler, where rich's own writing may have been cut short."""
        if not self.disable:
            os.write(2, b"\x1b[?25h\n")

    def look(self) -> None:
        for watch in list(self._watches):
            for line in watch.new_log_lines():
                self._pass_on(watch, line)
            if watch.running:
                watch.read_metrics()
            if watch.has_new_result():
                self._note_end(watch, outcome_of(self._sweep, self._plan, watch.job))
        self._say(None)

    def _pass_on(self, watch: _Watch, line: str) -> None:
        """What many jobs say alike is passed on once."""
        if match := _WORTH_TELLING.fullmatch(line):
            gist = match[2].replace(str(watch.folder.path), "")
            if gist not in self._told or gist.startswith("Resuming"):
                self._told.add(gist)
                (log.warning if match[1] else log.info)(f"{watch.job.name}: {match[2]}")

    def _note_end(self, watch: _Watch, outcome: Outcome) -> None:
        watch.running, result, detail = False, outcome.result, ""
        if outcome.has_ended:
            self._watches.remove(watch)
        if outcome.error:
            detail = f": {outcome.error}"
        elif result and outcome.status != "finished":
            detail = f" at step {result.steps:,}"
        elif result and (figures := headline(vars(result))):
            detail = f", {figures}"
        self._say(f"{outcome.job.name} {outcome.status}{detail}")

    def _say(self, news: str | None) -> None:
        ended = self._ended_before + self._launched - len(self._watches)
        total = max(self._total, len(self._plan.jobs))
        running = [(watch.job.name, watch.bar) for watch in self._watches if watch.running]
        done = ended + sum(min(1, bar.done / bar.total) for _, bar in running)
        bars = dict(running[:_MOST_BARS])
        state = " | ".join(f"{name} at {bar.done / bar.total:.0%}" for name, bar in bars.items())
        line = f"[{ended}/{total}] {news or state or 'waiting for a job to start'}"
        overall = {"all jobs": Bar(done, total, f"{ended} of {total} ended")}
        self.show(overall | bars, line, always=bool(news))
