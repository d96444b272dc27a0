"""Optuna's view of a search. It is rebuilt from the trials' folders whenever it is needed."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

import optuna
from optuna.trial import TrialState

from runner.errors import InputError
from runner.runs.metrics import Row
from runner.runs.summary import direction
from runner.sweeps.outcomes import outcome_of
from runner.sweeps.plan import Job, Plan
from runner.sweeps.search.folder import Search, SearchFolder, trials_of
from runner.sweeps.search.space import as_params, as_settings, distributions

_RANDOM_TRIALS = 6  # before the sampler has enough to go by
# From 40% of its steps on, a trial is pruned if its best value so far is worse than what three
# quarters of the finished trials had at that point, once there are four of those.
_PRUNING = {"percentile": 75.0, "n_startup_trials": 4, "n_warmup_steps": 4}


@dataclass(frozen=True)
class Trial:
    job: Job
    status: str  # an outcome's, or `pruned`
    values: dict[str, Any]  # of the space's keys
    objective: float | None
    steps: int | None
    curve: dict[int, float] = field(repr=False)  # the objective, by tenths of the trial's steps


def read_trial(folder: SearchFolder, search: Search, plan: Plan, job: Job) -> Trial:
    outcome, rows = outcome_of(folder, plan, job), []
    with suppress(InputError):  # damaged metrics cost a trial only its part in pruning
        rows = folder.of(job).read_metrics()
    finished = outcome.status == "finished"
    return Trial(
        job,
        "pruned" if finished and folder.pruned_file(job).exists() else outcome.status,
        {key: reduce(getitem, key.split("."), job.settings) for key in search.space},
        getattr(outcome.result, search.figure) if finished else None,
        outcome.result.steps if outcome.result else None,
        _curve(search, job, rows),
    )


def read_trials(folder: SearchFolder, search: Search, plan: Plan) -> list[Trial]:
    return [read_trial(folder, search, plan, job) for job in trials_of(plan)]


def best_trial(search: Search, trials: Sequence[Trial]) -> Trial | None:
    whole = [t for t in trials if t.status == "finished" and t.objective is not None]
    return max(whole, key=lambda t: direction(search.figure) * (t.objective or 0), default=None)


def suggest(search: Search, trials: Sequence[Trial], count: int) -> list[dict[str, Any]]:
    """The values of the next trials. They depend only on the seed and on the trials so far."""
    study, space = _study(search, trials), distributions(search.space)
    return [as_settings(study.ask(space).params) for _ in range(count)]


def pruning_callbacks(folder: SearchFolder, plan: Plan, job: Job) -> list[Callable[[Row], bool]]:
    """For a job's own process. A trial is compared with those that had ended when it began."""
    search = folder.read_search()
    if not search.prune or job not in trials_of(plan):
        return []
    study, marker = _study(search, read_trials(folder, search, plan)), folder.pruned_file(job)
    marker.unlink(missing_ok=True)

    def goes_on(row: Row) -> bool:
        if f"eval/{search.figure}" not in row or row["step"] >= job.settings["total_steps"]:
            return True
        trial = study.ask()
        for tenth, value in _curve(search, job, [*folder.of(job).read_metrics(), row]).items():
            trial.report(value, tenth)
        if hopeless := trial.should_prune():
            marker.touch()
        return not hopeless

    return [goes_on]


def _study(search: Search, trials: Sequence[Trial]) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = (search.seed * 100_003 + len(trials)) % 2**32
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS),
        pruner=optuna.pruners.PercentilePruner(**_PRUNING),  # type: ignore[arg-type]
        direction="maximize" if direction(search.figure) > 0 else "minimize",
    )
    space = distributions(search.space)
    for trial in (each for each in trials if each.objective is not None):
        study.enqueue_trial(as_params(trial.values, space))
        asked = study.ask(space)
        for tenth, value in trial.curve.items():
            asked.report(value, tenth)
        if trial.status == "pruned":
            study.tell(asked, state=TrialState.PRUNED)
        else:
            study.tell(asked, trial.objective)
    return study


def _curve(search: Search, job: Job, rows: Iterable[Row]) -> dict[int, float]:
    key, total = f"eval/{search.figure}", job.settings["total_steps"]
    return {int(10 * row["step"] // total): row[key] for row in rows if key in row}
