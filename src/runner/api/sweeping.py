"""Many runs from Python: a grid of settings, or a search. Every job has a process of its own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from runner.api.request import (
    Demos,
    EnvFunction,
    Place,
    Request,
    Settings,
    checked_callbacks,
    split,
)
from runner.api.run import Run
from runner.config.schema import validate
from runner.errors import InputError, RunError, require
from runner.sweeps import launchers
from runner.sweeps import sweep as sweeps
from runner.sweeps.outcomes import outcome_of
from runner.sweeps.plan import SweepFolder
from runner.sweeps.planning import Variant, plan_of
from runner.sweeps.search.folder import Objective, SearchFolder
from runner.sweeps.search.planning import SearchOptions, plan_search
from runner.sweeps.supplied import Supplied
from runner.system.console import log_to_stderr
from runner.training.callbacks import Callback


def sweep(
    env: EnvFunction | str,
    demos: Demos | None,
    grid: Mapping[str, Iterable[Any]],
    settings: Settings | None = None,
    folder: Place | None = None,
    callbacks: Sequence[Callback] = (),
    config_dir: Place | None = None,
) -> list[Run]:
    """Train with every combination of `grid`, such as {"algo": ["gail", "bc"], "seed": [0, 1]}.

    The other arguments are those of `train`. With {"hydra/launcher": "joblib"} among the settings,
    a job runs on each core. A job that fails is in the list too, unless all of them fail.
    """
    request = Request.of(env, demos, settings, config_dir, ["--multirun"])
    combinations = product(*(_values(key, values) for key, values in _checked(grid).items()))
    variants = [Variant(*split(dict(zip(grid, each, strict=True)))) for each in combinations]
    supplied = Supplied(request.function, request.arrays, checked_callbacks(callbacks))
    log_to_stderr()
    with request.line.explained():
        own, plan, uri = plan_of(request.line, "sweep", request.changes, variants)
    own = SweepFolder(Path(folder)) if folder else own
    return _runs(own, sweeps.start(own, plan, uri, supplied), request.function)


def search(
    env: EnvFunction | str,
    demos: Demos | None,
    trials: int,
    settings: Settings | None = None,
    space: Mapping[str, Iterable[Any] | str] | None = None,
    out: Place = "best.yaml",
    objective: Objective = "expert_distance",
    seeds: int = 5,
    parallel: int | None = None,
    prune: bool = True,
    keep: Sequence[str] = (),
    overwrite: bool = False,
    folder: Place | None = None,
    config_dir: Place | None = None,
) -> dict[str, Any]:
    """Search for better settings, and return the winner's values, which `train` takes as settings.

    `space` gives each key a list of values, or text such as "tag(log,interval(1e-4,1e-2))".
    """
    request = Request.of(env, demos, settings, config_dir, ["--multirun"])
    options = {"trials": trials, "out": str(out), "objective": objective, "seeds": seeds}
    options |= {"parallel": parallel, "prune": prune, "overwrite": overwrite}
    options["keep"] = keep if isinstance(keep, str) else ",".join(keep)
    ranges = {
        key: values if isinstance(values, str) else ",".join(map(json.dumps, _values(key, values)))
        for key, values in _checked(space or {}).items()
    }
    require("optuna", "search", "A search")
    from runner.sweeps.search import search as searches

    log_to_stderr()
    supplied = Supplied(request.function, request.arrays)
    wishes = validate(SearchOptions, options), ranges, request.changes, supplied.arrays is not None
    own, wanted, plan, uri = plan_search(request.line, *wishes)
    own = SearchFolder(Path(folder)) if folder else own
    return _winner(own, searches.start(own, wanted, plan, uri, supplied))


def resume_sweep(
    folder: SweepFolder,
    changes: dict[str, Any],
    env: EnvFunction | None,
    arrays: Any,
    callbacks: Sequence[Callback],
) -> list[Run] | dict[str, Any]:
    words = [f"{key}={changes.pop(key)}" for key in list(changes) if key.startswith("hydra")]
    launcher = launchers.changed(folder.read_plan().launcher, words)
    supplied = Supplied(env, arrays, checked_callbacks(callbacks))
    log_to_stderr()
    if not folder.search_file.exists():
        return _runs(folder, sweeps.resume(folder, changes, launcher, supplied), env)
    require("optuna", "search", "A search")
    from runner.sweeps.search import search as searches

    changes.pop("env.id", None)
    own = SearchFolder(folder.path)
    return _winner(own, searches.resume(own, changes, launcher, supplied))


def _checked(grid: Any) -> Mapping[str, Any]:
    if not isinstance(grid, Mapping):
        raise InputError("The settings that vary must be a dict, such as {'seed': [0, 1]}.")
    return grid


def _values(key: str, values: Any) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    found = values.tolist() if hasattr(values, "tolist") else list(values) if is_list else []
    if not (is_list and found):
        raise InputError(f"{key} needs a list of values to try, and has {values!r}. Write [a, b].")
    return found


def _runs(folder: SweepFolder, status: int, env: EnvFunction | None) -> list[Run]:
    _check_not_stopped(folder, status)
    plan = folder.read_plan()
    outcomes = [outcome_of(folder, plan, job) for job in plan.jobs]
    if all(each.status != "finished" for each in outcomes):
        kind = InputError if all(each.bad_input for each in outcomes) else RunError
        raise kind(outcomes[0].error or f"No job finished. Their logs are below {folder.path}.")
    return [Run(folder.of(job).path, env) for job in plan.jobs if folder.of(job).holds_run()]


def _winner(folder: SearchFolder, status: int) -> dict[str, Any]:
    from runner.sweeps.search import study

    _check_not_stopped(folder, status)
    wanted = folder.read_search()
    winner = study.best_trial(wanted, study.read_trials(folder, wanted, folder.read_plan()))
    if status or not winner:
        raise RunError(f"The search is not finished. Its logs are below {folder.path}.")
    return dict(winner.values)


def _check_not_stopped(folder: SweepFolder, status: int) -> None:
    if status > 128:
        raise KeyboardInterrupt(f"Go on with runner.resume({str(folder.path)!r}, ...)")
