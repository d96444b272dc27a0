"""What became of each job, as its folder tells it."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

from runner import tracking
from runner.errors import InputError
from runner.runs.folder import run_name
from runner.runs.record import Result, RunInfo
from runner.sweeps.plan import Job, Plan, SweepFolder


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: str  # a result's, or `unfinished` or `not started`
    result: Result | None = None
    error: str | None = None
    bad_input: bool = False

    @property
    def has_ended(self) -> bool:
        """Any other job may yet be requeued or resumed."""
        return self.status in ("finished", "failed")


def outcome_of(sweep: SweepFolder, plan: Plan, job: Job) -> Outcome:
    folder = sweep.of(job)
    try:
        result = folder.read_result()
        if result is None:
            return Outcome(job, "unfinished" if folder.holds_run() else "not started")
        wanted = plan.changes.get("total_steps", 0)
        # A callback may have ended it before its own total_steps, and then it has finished.
        if (
            result.status == "finished"
            and result.steps < wanted
            and folder.read_as_stored()["total_steps"] < wanted
        ):
            return Outcome(job, "unfinished", result)
        refused = result.status == "failed" and folder.read_info().refusal == result.error
    except InputError as error:
        return Outcome(job, "failed", error=str(error))
    return Outcome(job, result.status, result, result.error, refused)


def record_failure(
    sweep: SweepFolder, plan: Plan, job: Job, message: str, bad_input: bool = False
) -> None:
    """For the failures that a run cannot record itself: bad input, and its process's death."""
    folder, message = sweep.of(job), tracking.redact(message)
    with folder.log_file.open("a", encoding="utf-8") as log:
        log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')},000 ERROR {message}\n")
    # A folder that is damaged, or in another process's hands, keeps its record.
    with suppress(InputError), folder.locked():
        before = folder.read_result()
        if before and before.status == "finished":
            return
        info = folder.read_info()
        if not info.name:
            name = run_name(str(job.settings.get("name") or ""), job.name)
            place = {"path": str(sweep.path), "parent_run_id": None}
            info = RunInfo(name=name, overrides=job.overrides, sweep=place, source=job.source)
        folder.write_info(replace(info, refusal=message if bad_input else None))
        if not folder.holds_run():
            folder.write_settings(job.settings)
        if before is None:
            last = (folder.read_metrics() or [{}])[-1]
            steps, seconds = int(last.get("step", 0)), last.get("train_seconds", 0.0)
            before = Result("failed", steps, job.settings["seed"], job.settings["device"], seconds)
        result = replace(before, status="failed", error=message, signal=None)
        if plan.tracking.enabled:
            uri = tracking.resolve_uri(plan.tracking.uri)
            tracking.Tracker(folder, uri, plan.tracking.experiment).finish(result)
        else:
            folder.write_result(result)
