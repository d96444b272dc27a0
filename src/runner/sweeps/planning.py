"""From settings with several values to a sweep's plan."""

import json
import logging
import secrets
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf, open_dict

from runner import tracking
from runner.config.compose import CommandLine, resolved, source_of
from runner.config.paths import anchored, slug
from runner.config.schema import DESCRIPTIVE, TrackingConfig, flatten, validate
from runner.errors import InputError
from runner.sweeps import launchers
from runner.sweeps.plan import Job, Plan, SweepFolder, is_below

log = logging.getLogger(__name__)

_UNSUPPORTED = {
    "hydra.job.env_set": "Export the variables before the sweep; its jobs inherit them.",
    "hydra.job.chdir": "Leave it out: jobs run in the launch folder.",
    "hydra.callbacks": "Leave them out, and read the jobs' folders once the sweep has ended.",
}

Planned = tuple[SweepFolder, Plan, str | None]  # last, the tracking URI with its secrets


class Variant(NamedTuple):
    """What Python sets for some of the jobs: words for Hydra, and values by dotted key."""

    words: Sequence[str] = ()
    changes: Mapping[str, Any] = {}


def plan_of(
    line: CommandLine,
    kind: str = "sweep",
    changes: Mapping[str, Any] = {},
    variants: Sequence[Variant] = (Variant(),),
) -> Planned:
    """Each combination of the line's values gets a job for each variant. It writes nothing."""
    master = line.compose()
    _check_supported(master)
    if isinstance(name := changes.get("name"), str):
        master.name = slug(name)  # for the folder's name
    folder, launcher = SweepFolder(resolved(master, "hydra.sweep.dir")), launchers.described(master)

    # The command line comes last, so it replaces a preset's values for the same key.
    # Interpolations are left for each job to resolve, once.
    raw: Any = OmegaConf.to_container(master.hydra)
    words = [f"{key}={values}" for key, values in (raw["sweeper"]["params"] or {}).items()]
    parser = OverridesParser.create(line.loader)
    parsed = parser.parse_overrides([*words, *raw["overrides"]["task"]])
    (combinations,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
    if not combinations:
        raise InputError("The sweep has no job: one of its ranges is empty. Correct that range.")
    settings, folders, sources, typed = [], [], [], []
    for number, (combination, variant) in enumerate(product(combinations, variants)):
        chosen = [*combination, *CommandLine(variant.words).overrides]
        composed = line.loader.load_sweep_config(master, chosen)
        with open_dict(composed):
            composed.hydra.job.id = composed.hydra.job.num = number
        settings.append(_anchored(line.settings(composed, {**changes, **variant.changes})))
        values = (
            f"{key}={json.dumps(value, default=str)}" for key, value in variant.changes.items()
        )
        typed.append([tracking.redact(word) for word in (*chosen, *values)])
        sources.append(source_of(composed))
        folders.append(tracking.redact(str(resolved(composed, "hydra.sweep.subdir"))))
    if len(set(folders)) < len(folders) or not all(map(is_below, folders)):
        raise InputError(
            "hydra.sweep.subdir must give each job a folder of its own below the sweep's. "
            "Put ${hydra.job.num} in it."
        )

    shared, uri = _shared_tracking(settings)
    from runner.reports import differences  # only now: it is slow, and a typo should fail at once

    names = differences([flatten(values) for values in settings], typed, omit=DESCRIPTIVE)
    jobs = [
        Job(folder=path, name=name, overrides=words, settings=values, source=source)
        for path, name, words, values, source in zip(
            folders, names.labels, typed, settings, sources, strict=True
        )
    ]
    subject = master.hydra.runtime.choices.get("sweep") or ", ".join(names.keys) or jobs[0].name
    given = {str(values["name"] or "") for values in settings}
    name = (len(given) == 1 and given.pop()) or f"{kind}: {subject}"
    plan = Plan(name=name, launcher=launcher, tracking=shared, jobs=jobs)
    return folder, plan, uri


def _anchored(values: dict[str, Any]) -> dict[str, Any]:
    """One job's values, as they will be on any day and from any working folder."""
    if not isinstance(values["demos"], dict):
        raise InputError("demos is a section. Set its keys, such as demos.path=FILE.")
    if values["seed"] is None:
        values["seed"] = secrets.randbits(31)
    values["demos"]["path"] = anchored(values["demos"]["path"])
    return values


def _shared_tracking(settings: list[dict[str, Any]]) -> tuple[TrackingConfig, str | None]:
    """The one store of all jobs. Their settings are left with its URI free of secrets."""
    first = settings[0]["tracking"]
    if any(values["tracking"] != first for values in settings):
        raise InputError(
            "The jobs differ in their tracking settings, and a sweep is one MLflow run with "
            "children. Give each tracking key one value."
        )
    shared = validate(TrackingConfig, first, "tracking.")
    uri = tracking.resolve_uri(shared.uri) if shared.enabled else shared.uri
    shared = shared.model_copy(update={"uri": uri and tracking.redact(uri)})
    for values in settings:
        values["tracking"] = shared.model_dump()
    return shared, uri


def _check_supported(master: DictConfig) -> None:
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise InputError("Only Hydra's basic sweeper is supported. Leave out hydra/sweeper.")
    for key, remedy in _UNSUPPORTED.items():
        if OmegaConf.select(master, key):
            raise InputError(f"{key} is not supported in a sweep. {remedy}")
    typed = {word.partition("=")[0] for word in master.hydra.overrides.hydra}
    if "hydra.run.dir" in typed and "hydra.sweep.dir" not in typed:
        log.warning("hydra.run.dir has no effect on a sweep. Its folder is hydra.sweep.dir.")
