"""One sweep, from its plan to its report. `_conduct` is the whole story."""

import logging
import os
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import psutil
from hydra.core.utils import env_override

from runner import tracking
from runner.errors import InputError
from runner.runs.record import Status
from runner.sweeps import launchers, slurm
from runner.sweeps.allocation import Allocation, allocate
from runner.sweeps.checks import changed_plan, check_plan
from runner.sweeps.job import STOP_SIGNALS
from runner.sweeps.outcomes import Outcome, outcome_of
from runner.sweeps.plan import Launcher, Plan, SweepFolder
from runner.sweeps.progress import SweepProgress
from runner.sweeps.summary import print_summary
from runner.sweeps.supervisor import Supervisor
from runner.sweeps.supplied import Supplied, packed
from runner.system.signals import GuestStopRequest, StopRequest, blocked, stop_on

log = logging.getLogger(__name__)


def start(sweep: SweepFolder, plan: Plan, uri: str | None, supplied: Supplied | None = None) -> int:
    """Returns the exit status. `uri` is the plan's tracking URI with its secrets."""
    check_plan(sweep, plan, supplied)
    with sweep.locked():
        sweep.check_unused(plan)
        return _conduct(sweep, plan, uri, supplied)


def resume(
    sweep: SweepFolder,
    changes: Mapping[str, Any],
    launcher: Launcher,
    supplied: Supplied | None = None,
) -> int:
    """Skip the jobs that have finished and go on with the rest. `changes` has dotted keys."""
    with sweep.locked():
        slurm.check_none_queued(sweep)
        plan, uri = changed_plan(sweep, sweep.read_plan(), changes)
        plan = plan.model_copy(update={"launcher": launcher})
        if _unfinished(sweep, plan):
            check_plan(sweep, plan, supplied)
        return _conduct(sweep, plan, uri, supplied)


def _conduct(sweep: SweepFolder, plan: Plan, uri: str | None, supplied: Supplied | None) -> int:
    uri = uri if plan.tracking.enabled else None
    experiment = plan.tracking.experiment
    numbers = _unfinished(sweep, plan)
    allocation = allocation_for(plan, numbers)
    trouble, parcel = None, packed(supplied, plan)
    logging.getLogger("runner").setLevel(logging.INFO)

    with stop_request(supplied) as stop, env_override(secret_variables(plan, uri)):
        sweep.write_plan(plan)
        _announce(sweep, plan, numbers, allocation)
        parent = tracking.open_parent(sweep.path, uri, experiment, plan.name) if uri else None
        if numbers and stop.signal is None:
            supervisor = Supervisor(sweep.path, parent, allocation, parcel)
            progress = SweepProgress(sweep, len(plan.jobs))
            trouble = launch(sweep, plan, numbers, supervisor, stop, progress)
        stopped_by = stop.signal
        outcomes = [outcome_of(sweep, plan, job) for job in plan.jobs]
        files = [] if stopped_by or trouble else write_report_of(sweep, [sweep.path])
        status = "failed" if trouble else _status(outcomes, stopped_by)
        if uri:
            tracking.close_parent(sweep.path, uri, experiment, status, files)
        print_summary(sweep, outcomes, reported=bool(files))

    if stopped_by:
        return 128 + stopped_by
    if trouble:
        raise trouble
    if all(outcome.bad_input for outcome in outcomes):
        return 2
    return 0 if status == "finished" else 1


def stop_request(supplied: Supplied | None) -> AbstractContextManager[StopRequest]:
    """A sweep from Python leaves the caller's process alive."""
    return stop_on(kind=GuestStopRequest if supplied else StopRequest)


def secret_variables(plan: Plan, uri: str | None) -> dict[str, str]:
    """The secrets of a URI reach the jobs through their environment, and never through a file."""
    return {"MLFLOW_TRACKING_URI": uri} if uri and uri != plan.tracking.uri else {}


def _unfinished(sweep: SweepFolder, plan: Plan) -> list[int]:
    statuses = (outcome_of(sweep, plan, job).status for job in plan.jobs)
    return [number for number, status in enumerate(statuses) if status != "finished"]


def allocation_for(plan: Plan, numbers: Sequence[int]) -> Allocation:
    if not numbers or plan.launcher.name in ("basic", "submitit_slurm"):
        return Allocation()
    devices = {plan.changes.get("device", job.settings["device"]) for job in plan.jobs}
    asked = plan.launcher.options.get("n_jobs", len(numbers))  # submitit_local starts them all
    return allocate(asked, len(numbers), wants_gpu=bool(devices & {"auto", "cuda"}))


def _announce(
    sweep: SweepFolder, plan: Plan, numbers: Sequence[int], allocation: Allocation
) -> None:
    total = len(plan.jobs)
    log.info(f"Sweep of {total} job{'s' * (total > 1)} in {sweep.path}")
    if not numbers:
        log.info("Every job has already finished. To train on, raise total_steps.")
        return
    if len(numbers) < total:
        log.info(f"Skipping the {total - len(numbers)} that finished.")
    if plan.launcher.name == "basic" and len(numbers) > 1:
        log.info("Running one job at a time. hydra/launcher=joblib runs one on each core.")
    elif allocation.variables:
        gpus = f", sharing GPUs {', '.join(allocation.gpus)}" if allocation.gpus else ""
        log.info(f"Running {allocation.workers} at a time{gpus}.")


def launch(
    sweep: SweepFolder,
    plan: Plan,
    numbers: list[int],
    supervisor: Supervisor,
    stop: StopRequest,
    progress: SweepProgress,
) -> BaseException | None:
    """Show progress and answer signals while the launcher blocks a thread. Returns its error."""

    def on_ctrl_c(number: int, _: object) -> None:
        if stop.signal is not None:
            _kill_descendants()
            progress.show_cursor()
        stop.handle(number)

    looks_every = 30 if plan.launcher.name == "submitit_slurm" else 5  # tenths of a second
    progress.watch(plan, numbers)
    with progress, ThreadPoolExecutor(1) as thread:
        sweep.go_file.touch()
        before = signal.signal(signal.SIGINT, on_ctrl_c)
        try:
            with blocked(STOP_SIGNALS[:2]):  # until each job's process is ready to answer them
                ended = thread.submit(launchers.launch, sweep, plan.launcher, supervisor, numbers)
            ticks = 0
            while not wait([ended], timeout=0.1).done:
                if stop.signal is not None and sweep.go_file.exists():
                    sweep.go_file.unlink()
                    log.info("Stopping: the jobs that are running save a checkpoint.")
                if (ticks := ticks + 1) % looks_every == 0:
                    progress.look()
            progress.look()
        finally:
            signal.signal(signal.SIGINT, before)
            sweep.go_file.unlink(missing_ok=True)
    return ended.exception()


def _kill_descendants() -> None:
    """Those in this process group: a mirror has its own, and goes on to tell MLflow."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == os.getpgrp():
                process.kill()


def write_report_of(sweep: SweepFolder, roots: Sequence[Path]) -> list[Path]:
    from runner.reports import write_report  # only now: it imports SciPy and matplotlib

    try:
        return write_report(roots, sweep.report_file)
    except InputError as error:
        log.warning(f"There is no report. {error}")
        return []


def _status(outcomes: Sequence[Outcome], stopped_by: int | None) -> Status:
    statuses = {outcome.status for outcome in outcomes}
    if statuses == {"finished"}:
        return "finished"
    return "failed" if "failed" in statuses and not stopped_by else "interrupted"
