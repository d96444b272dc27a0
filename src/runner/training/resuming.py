"""What may, and what may not, change when a run is resumed."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runner import tracking
from runner.config.paths import moved
from runner.config.schema import MAY_CHANGE, RunConfig, Source, flatten, within
from runner.demos import Demonstrations
from runner.envs.task import Task
from runner.errors import InputError
from runner.policy.policy_file import described_spaces, has_flat_images
from runner.runs.checkpoints import Checkpoints, step_of
from runner.runs.folder import RunFolder
from runner.runs.record import RunInfo
from runner.system.console import log_level

log = logging.getLogger(__name__)

READING = 2  # raise it when a file that was accepted is read otherwise

_CONDITIONS = (
    *("device.name", "threads", "update", "hardware.cpu", "hardware.gpu"),
    *("versions.torch", "versions.gail-runner", "env_function"),
)


def resumed_config(saved: RunConfig, changes: Mapping[str, Any]) -> RunConfig:
    before = flatten(saved.model_dump())
    changes = flatten(changes)
    for key, value in changes.items():
        if not within(key, MAY_CHANGE) and (key not in before or before[key] != value):
            was = f"the run has {before[key]!r}" if key in before else "the run has no such setting"
            raise InputError(
                f"{key}={value} cannot be set on resume: {was}. Leave it out, or start a new run. "
                f"A resume may change {', '.join(MAY_CHANGE)}."
            )
    config = saved.changed(changes)
    if not config.tracking.enabled:
        return config
    uri = config.tracking.uri
    unchanged = uri is not None and "tracking.uri" not in changes
    full = tracking.restore_uri(uri) if uri and unchanged else tracking.resolve_uri(uri)
    return config.changed({"tracking.uri": full})


def moved_paths(config: RunConfig, folder: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that follow a project which was renamed or moved, where `changes` do not."""

    def follow(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(follow, name))
        lost = name and Path(name).is_absolute() and not os.path.exists(name)  # noqa: PTH110
        return str(moved(Path(name), folder) or name) if lost else name

    now, uri = {"demos.path": follow(config.demos.path)}, config.tracking.uri
    if uri and changes.get("tracking.enabled", config.tracking.enabled):
        now["tracking.uri"] = (
            uri if "tracking.uri" in changes else tracking.follow_store(uri, folder)
        )
    before = flatten(config.model_dump())
    return {key: value for key, value in now.items() if value != before[key]}


def current_step(folder: RunFolder) -> int:
    """The step that a resume goes on from, unless the newest checkpoint is damaged."""
    return max(map(step_of, Checkpoints(folder.checkpoints).files()), default=0)


def check_not_below(total_steps: int, folder: RunFolder) -> None:
    result = folder.read_result()
    step = result.steps if result and result.status == "finished" else current_step(folder)
    # A run of several environments may overstep its total_steps a little.
    if total_steps < min(step, folder.read_as_stored()["total_steps"]):
        raise InputError(
            f"total_steps={total_steps} is below the step that {folder.path} has reached. "
            f"Give {step} or more."
        )


def check_nothing_is_lost(folder: RunFolder) -> None:
    """A run with no checkpoint starts over, which a run that once finished must not."""
    result = folder.read_result()
    finished = folder.policy_file.exists() or (result and result.status == "finished")
    if finished and not Checkpoints(folder.checkpoints).files():
        raise InputError(
            f"{folder.path} cannot be trained further, because its checkpoints are gone. It is "
            f"left as it is. Restore {folder.checkpoints} from a copy, or start a new run."
        )


def warn_of_new_conditions(before: RunInfo, now: RunInfo) -> None:
    old, new = flatten(vars(before)), flatten(vars(now))
    changed = [key for key in _CONDITIONS if before.device and old.get(key) != new[key]]
    if changes := ", ".join(f"{key} from {old.get(key)} to {new[key]}" for key in changed):
        log.warning(f"This resume changes {changes}. It may differ from an unbroken run.")


def warn_of_job_settings(before: Source, now: Source) -> None:
    """Variables may hold secrets, and both they and a working folder can make code run."""
    lacking = [f"hydra.job.{key}" for key in before.hydra_job if key not in now.hydra_job]
    if lacking:
        log.warning(
            f"This run began with {', '.join(lacking)}, which a run folder does not store. "
            "If training depends on that, stop now and add it to the resume command."
        )


def as_begun(task: Task, checkpoint: Mapping[str, Any]) -> Task:
    """The task with its inputs laid out as the checkpoint's networks take them."""
    if "policy" not in checkpoint:  # format 1
        return replace(task, flat_images=True)
    description = checkpoint["policy"]["description"]
    trained, own = described_spaces(description)[0], task.observation_space
    if set(getattr(trained, "spaces", ())) != set(getattr(own, "spaces", ())):
        raise InputError(
            f"The environment's observations are {own}, and this run was trained on {trained}. "
            "Restore the environment that it began with, or start a new run."
        )
    return task.laid_out_like(trained, has_flat_images(description))


def stored_episodes(
    folder: RunFolder,
    info: RunInfo,
    load: Callable[[RunConfig], tuple[Demonstrations | None, str | None]],
) -> list[str]:
    """The digests of those that the run has had. A run that kept none has its files read again."""
    if folder.episodes_file.exists():
        return folder.episodes_file.read_text(errors="replace").split()
    with suppress(InputError), log_level("runner", logging.ERROR):
        demos, sha256 = load(folder.read_config())
        if demos and sha256 == info.demos_sha256:
            return demos.episode_digests()
    return []


def warn_of_unused_files(config: RunConfig, folder: RunFolder) -> None:
    """For demonstrations that have come out as they were."""
    before, now = folder.read_settings()["demos"]["path"], config.demos.path
    if config.demos.episodes and np.size(now or "") > np.size(before):
        log.warning(
            f"No episode is added, because this run has demos.episodes={config.demos.episodes}. "
            f"To learn from more, start a new run with init_from={folder.path}."
        )


def added_episodes(
    before: list[str],
    demos: Demonstrations | None,
    info: RunInfo,
    sha256: str | None,
    config: RunConfig,
) -> int:
    """Of demonstrations with another hash than the run's. Any change but an addition is refused."""
    old, new = Counter(before), Counter(demos.episode_digests() if demos else [])
    if old and old < new:
        return new.total() - old.total()
    remedy = (
        "Point demos.path at the original data, with any new files after it, or start a new run."
    )
    if lost := (old - new).total():
        remedy = f"{lost:,} of its {old.total():,} episodes are missing or changed. {remedy}"
    if info.demos_reading != READING:
        remedy += (
            " If the data is unchanged, the release that began this run read it otherwise. "
            "To go on with the reading that `inspect` shows, add reread=true."
        )
    raise InputError(
        f"The demonstrations (demos.path={config.demos.path}) are not those that this run "
        f"began with: their hash is {str(sha256)[:12]}, not {str(info.demos_sha256)[:12]}. {remedy}"
    )
