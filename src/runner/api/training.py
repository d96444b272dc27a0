"""Training from Python: arrays and an environment function in, a policy out."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from runner.api.request import (
    Demos,
    EnvFunction,
    Place,
    Request,
    Settings,
    changes_of,
    checked_callbacks,
    with_demos,
)
from runner.api.run import Run
from runner.api.sweeping import resume_sweep
from runner.config.compose import resolved, source_of
from runner.config.paths import slug
from runner.config.registry import parse
from runner.envs.factory import IsBatched
from runner.errors import InputError, RunError
from runner.runs.folder import RunFolder
from runner.runs.record import Result
from runner.sweeps.plan import SweepFolder
from runner.system.console import log_to_stderr
from runner.system.signals import GuestStopRequest, stop_on
from runner.training import experiment
from runner.training.callbacks import Callback

_Job = Callable[[experiment.Launch], Result]


def train(
    env: EnvFunction | str,
    demos: Demos | None = None,
    settings: Settings | None = None,
    folder: Place | None = None,
    callbacks: Sequence[Callback] = (),
    config_dir: Place | None = None,
) -> Run:
    """Do what the command line does.

    `env` is a Gymnasium id or a function that returns a new environment. `demos` is a dict of
    arrays, a list of such dicts (one an episode) or a path. `settings` has the command line's
    keys, such as {"learner": "ppo", "total_steps": 50_000}, and `config_dir` is its
    --config-dir. Each callback gets every row of metrics, and ends the run by returning False.
    """
    request = Request.of(env, demos, settings, config_dir)
    try:
        return _train(request, folder, callbacks)
    except IsBatched as found:  # before any step, and with nothing written
        request.changes.update({"env.vector": True, "env.n_envs": found.copies} | request.changes)
    return _train(request, folder, callbacks)


def _train(request: Request, folder: Place | None, callbacks: Sequence[Callback]) -> Run:
    composed, values = request.compose()
    config = parse(values)
    composed.name = config.name and slug(config.name)  # for the folder's name
    target = RunFolder(Path(folder or resolved(composed, "hydra.run.dir")))
    job, given = partial(experiment.start, config, target), (request.function, request.arrays)
    try:
        return _run(job, target, *given, callbacks, source=source_of(composed))
    except InputError:
        if not folder:
            target.discard_if_empty()
        raise


def resume(
    folder: Place,
    env: EnvFunction | None = None,
    demos: Demos | None = None,
    settings: Settings | None = None,
    callbacks: Sequence[Callback] = (),
) -> Any:
    """Go on with a run, a sweep or a search. It returns what the call that began it would have.

    Functions and arrays are not saved, so pass the same ones again.
    """
    if isinstance(env, str):  # as it was given to `train`
        env, changes = None, changes_of(settings) | {"env.id": env}
    else:
        env, changes = env or getattr(folder, "env", None), changes_of(settings)
    changes, arrays = with_demos(changes, demos)
    if (sweep := SweepFolder(Path(folder))).holds_sweep():
        return resume_sweep(sweep, changes, env, arrays, callbacks)
    target = RunFolder.existing(Path(folder))
    return _run(partial(experiment.resume, target, changes), target, env, arrays, callbacks)


def _run(
    job: _Job,
    folder: RunFolder,
    env: EnvFunction | None,
    arrays: Any,
    callbacks: Sequence[Callback],
    **others: Any,
) -> Run:
    others |= {"env_function": env, "demo_arrays": arrays}
    log_to_stderr()
    with stop_on(kind=GuestStopRequest) as stop:
        result = job(experiment.Launch(stop, callbacks=checked_callbacks(callbacks), **others))
    if result.status == "interrupted":
        raise KeyboardInterrupt(f"Go on with runner.resume({str(folder.path)!r}, ...)")
    if result.status == "failed":
        raise RunError(result.error)
    print(run := Run(folder.path, env))
    return run
