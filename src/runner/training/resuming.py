"""What may, and what may not, change when a run is resumed."""

import logging
from collections.abc import Mapping
from typing import Any

from runner import tracking
from runner.config.schema import MAY_CHANGE, RunConfig, Source, flatten, within
from runner.errors import InputError

log = logging.getLogger(__name__)

_CONDITIONS = (
    *("device.name", "threads", "update", "hardware.cpu", "hardware.gpu"),
    *("versions.torch", "versions.gail-runner"),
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
    if config.total_steps < saved.total_steps:
        raise InputError(
            f"total_steps={config.total_steps} is below the run's {saved.total_steps}. "
            "A resume can only raise it."
        )
    if not config.tracking.enabled:
        return config
    uri = config.tracking.uri
    unchanged = uri is not None and "tracking.uri" not in changes
    full = tracking.restore_uri(uri) if uri and unchanged else tracking.resolve_uri(uri)
    return config.changed({"tracking.uri": full})


def warn_of_new_conditions(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Both are as in run.json."""
    old, new = flatten(before), flatten(now)
    changed = [key for key in _CONDITIONS if old.get(key, new[key]) != new[key]]
    if changes := ", ".join(f"{key} from {old[key]} to {new[key]}" for key in changed):
        log.warning(f"This resume changes {changes}. It may differ from an unbroken run.")


def warn_of_job_settings(before: Source, now: Source) -> None:
    """Variables may hold secrets, and both they and a working folder can make code run."""
    lacking = [f"hydra.job.{key}" for key in before.hydra_job if key not in now.hydra_job]
    if lacking:
        log.warning(
            f"This run began with {', '.join(lacking)}, which a run folder does not store. "
            "If training depends on that, stop now and add it to the resume command."
        )


def check_same_demonstrations(
    info: Mapping[str, Any], sha256: str | None, config: RunConfig
) -> None:
    saved = info.get("demos_sha256", sha256)
    if saved != sha256:
        raise InputError(
            f"The demonstrations (demos.path={config.demos.path}) are not those that this run "
            f"began with: their hash is {str(sha256)[:12]}, not {str(saved)[:12]}. "
            "Point demos.path at the original data, or start a new run."
        )
