"""Mistakes that would fail every job of a sweep, found before any of them starts."""

from collections.abc import Mapping
from typing import Any

from runner import tracking
from runner.config.paths import anchored, locate
from runner.config.schema import RunConfig, flatten, with_changes
from runner.errors import InputError
from runner.sweeps import slurm
from runner.sweeps.plan import Plan, SweepFolder
from runner.sweeps.supplied import Supplied
from runner.training.resuming import check_not_below, moved_paths, resumed_config


def check_plan(sweep: SweepFolder, plan: Plan, supplied: Supplied | None = None) -> None:
    """A mistake that only some jobs have is left to fail those jobs."""
    on_cluster = plan.launcher.name == "submitit_slurm"  # its nodes have their own GPUs and disks
    errors, has_arrays = [], supplied is not None and supplied.arrays is not None
    for job in plan.jobs:
        try:
            _check_job(sweep.config_of(job).changed(plan.changes), not on_cluster, has_arrays)
            break
        except InputError as error:
            errors.append(error)
    else:
        raise errors[0]
    if on_cluster:
        slurm.check_cluster(plan)


def changed_plan(
    sweep: SweepFolder, plan: Plan, changes: Mapping[str, Any]
) -> tuple[Plan, str | None]:
    """The plan under a resume's changes, which each job must allow, and its store's full URI."""
    changes = flatten(changes)
    resumed, jobs = None, list(plan.jobs)
    for number, job in enumerate(jobs):
        try:
            config = sweep.config_of(job)
        except InputError:  # it has failed, and will again
            continue
        config = config.changed(plan.changes)
        moves = moved_paths(config, sweep.path, changes)
        jobs[number] = job.model_copy(update={"settings": with_changes(job.settings, moves)})
        shared = moves.keys() & {"tracking.uri", *plan.changes}
        changes = {key: moves[key] for key in shared} | changes
        resumed = resumed_config(config, changes)
        if resumed.total_steps < config.total_steps and sweep.of(job).holds_run():
            check_not_below(resumed.total_steps, sweep.of(job))
    if resumed is None:
        return plan, None
    values = flatten(resumed.model_dump())
    changes = {key: values.get(key, value) for key, value in changes.items()}
    uri = resumed.tracking.uri
    safe_uri = uri and tracking.redact(uri)
    if any(key.startswith("tracking.") for key in changes):
        changes["tracking.uri"] = safe_uri
    if "demos.path" in changes:
        changes["demos.path"] = anchored(changes["demos.path"])
    safe = resumed.tracking.model_copy(update={"uri": safe_uri})
    update = {"changes": plan.changes | changes, "tracking": safe, "jobs": jobs}
    return plan.model_copy(update=update), uri


def _check_job(config: RunConfig, runs_here: bool, has_arrays: bool) -> None:
    path, device = config.demos.path, config.device
    if not has_arrays:
        config.check_demos_path()
    if runs_here and path and not has_arrays:
        locate(path)
    if runs_here and device.startswith("cuda"):
        import torch

        from runner.devices.resolve import resolve_device

        # Only to be refused: a GPU that is there would keep memory for this process.
        if torch.cuda.device_count() <= int(device.partition(":")[2] or 0):
            resolve_device(device)
