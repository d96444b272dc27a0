"""`python -m runner -m key=a,b ...` and `sweep=PRESET`: from the command line to a sweep's plan."""

import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue

from runner import tracking
from runner.cli.compose import prepare
from runner.cli.hydra_app import run_app
from runner.config import TrackingConfig, flatten, parse
from runner.errors import InputError
from runner.sweeps import launchers, sweep
from runner.sweeps.checks import anchored
from runner.sweeps.plan import Job, Plan, SweepFolder, is_below

log = logging.getLogger(__name__)

_ONLY_SHOWING = re.compile(r"(-c|--cfg|-i|--info|--hydra-help)(=.*)?")
_NEVER_SWEPT = ("tracking.", "hydra.")  # so a comma in their values is only a comma
_UNSUPPORTED = {
    "hydra.job.env_set": "Export the variables before the sweep; its jobs inherit them.",
    "hydra.job.chdir": "Leave it out: jobs run in the launch folder.",
    "hydra.callbacks": "Leave them out, and read the jobs' folders once the sweep has ended.",
}

Planned = tuple[SweepFolder, Plan, str | None]  # last, the tracking URI with its secrets


def main(words: list[str]) -> int:
    planned = plan_sweep(words)
    return sweep.start(*planned, launchers.launch) if planned else 0


def plan_sweep(words: Sequence[str]) -> Planned | None:
    """Composes every job, and writes nothing. None after `--cfg job` and its like."""
    launchers.check_installed(words)
    prepared = [
        prepare([word], sweeping=not word.startswith(_NEVER_SWEPT))[0]
        for word in words
        if word not in ("-m", "--multirun")
    ]
    prepared = [re.sub(r"^(sweep\.demos)=([^'\"$]+)$", r"\1='\2'", word) for word in prepared]
    if any(map(_ONLY_SHOWING.fullmatch, words)):
        run_app(print, [_first_value(word) for word in prepared])
        return None
    plans: list[Planned] = []
    try:
        run_app(print, ["--multirun", *prepared], lambda *asked: plans.append(_plan(*asked)))
    finally:
        HydraConfig.instance().cfg = None  # it holds the overrides, and launchers pickle it
    return plans[0] if plans else None


def _first_value(word: str) -> str:
    """Hydra shows the settings of one job only."""
    with suppress(HydraException):  # a flag, or a mistake that Hydra will name
        override = OverridesParser.create().parse_override(word)
        if override.is_discrete_sweep():
            return f"{override.get_key_element()}={next(override.sweep_string_iterator(), '')}"
    return word


def _plan(app: Hydra, config_name: str, overrides: list[str]) -> Planned:
    master = app.compose_config(config_name, overrides, RunMode.MULTIRUN)
    HydraConfig.instance().set_config(master)
    _check_supported(master)
    folder, launcher = SweepFolder(master.hydra.sweep.dir), launchers.described(master)

    # The command line comes last, so it replaces a preset's values for the same key.
    words = [f"{key}={values}" for key, values in (master.hydra.sweeper.params or {}).items()]
    parser = OverridesParser.create(app.config_loader)
    parsed = parser.parse_overrides([*words, *master.hydra.overrides.task])
    (combinations,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
    if not combinations:
        raise InputError("The sweep has no job: one of its ranges is empty. Correct that range.")
    settings, folders = [], []
    for number, combination in enumerate(combinations):
        composed = app.config_loader.load_sweep_config(master, combination)
        with open_dict(composed):
            composed.hydra.job.id = composed.hydra.job.num = number
        HydraConfig.instance().set_config(composed)
        settings.append(_settings(composed))
        folders.append(tracking.redact(str(composed.hydra.sweep.subdir)))
    _check_folders(folders)

    shared, uri = _shared_tracking(settings)
    from runner.reports import differences  # only now: it is slow, and a typo should fail at once

    typed = [[tracking.redact(word) for word in combination] for combination in combinations]
    names = differences([flatten(values) for values in settings], typed)
    jobs = [
        Job(folder=path, name=name, overrides=words, settings=values)
        for path, name, words, values in zip(folders, names.labels, typed, settings, strict=True)
    ]
    subject = master.hydra.runtime.choices.get("sweep") or ", ".join(names.keys) or jobs[0].name
    return (
        folder,
        Plan(name=f"sweep: {subject}", launcher=launcher, tracking=shared, jobs=jobs),
        uri,
    )


def _settings(composed: DictConfig) -> dict[str, Any]:
    """One job's values, as they will be on any day and from any working folder."""
    values: dict[str, Any] = {}
    try:
        for key in map(str, composed):
            if key not in ("hydra", "sweep"):  # the latter holds a preset's own settings
                value = composed[key]
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
                values[key] = value
    except (MissingMandatoryValue, InterpolationToMissingValueError) as error:
        referred_to = re.search(r"interpolation: .*value: (\S+)", str(error))
        key = referred_to[1] if referred_to else str(error.full_key)
        what = "FOLDER, which holds ENV_ID.npz for each task." if key == "sweep.demos" else "..."
        raise InputError(
            f"{key} has no value, and this sweep needs one. Add {key}={what}"
        ) from None
    if not {"seed", "device", "total_steps"} <= values.keys() or not all(
        isinstance(values.get(section), dict) for section in ("demos", "tracking")
    ):
        parse(values)  # says what is missing
    if values["seed"] is None:
        values["seed"] = secrets.randbits(31)
    if "path" in values["demos"]:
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
    try:
        shared = TrackingConfig.model_validate(first)
    except ValueError:
        parse(settings[0])  # says it in our words
        raise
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


def _check_folders(folders: list[str]) -> None:
    if len(set(folders)) < len(folders) or not all(map(is_below, folders)):
        raise InputError(
            "hydra.sweep.subdir must give each job a folder of its own below the sweep's. "
            "Put ${hydra.job.num} in it."
        )
