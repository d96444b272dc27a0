"""Training from Python: arrays and an environment function in, a policy out."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.policies import BasePolicy

from runner import experiment
from runner.cli.compose import compose
from runner.config import flatten
from runner.console import log_to_stderr, summary
from runner.envs.factory import FROM_FUNCTION, Env
from runner.errors import InputError, RunError
from runner.runs.folder import Result, RunFolder
from runner.runs.policy import load_policy
from runner.signals import stop_on
from runner.trained import Evaluation, open_trained

EnvFunction = Callable[..., Env]
Demos = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | os.PathLike[str]

_GROUPS = ("algo", "learner", "device", "determinism")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    result: Result
    env: EnvFunction | None = None

    def policy(self) -> BasePolicy:
        """On the CPU. `predict(observation, deterministic=True)` gives (action, None)."""
        return load_policy(RunFolder(self.folder).policy_file, torch.device("cpu"))

    def evaluate(self, episodes: int | None = None, seed: int | None = None) -> Evaluation:
        with open_trained(self.folder, seed=seed, env_function=self.env) as trained:
            return trained.evaluate(episodes)


def train(
    env: EnvFunction | str,
    demos: Demos | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Path | str | None = None,
) -> Run:
    """Do what the command line does.

    `env` is a Gymnasium id or a function that returns a new environment. `demos` is a dict of
    arrays, a list of such dicts (one an episode) or a path. `settings` has the command line's
    keys, such as {"learner": "ppo", "total_steps": 50_000}.
    """
    if not (isinstance(env, str) or callable(env)):
        raise InputError(
            "`env` must be a Gymnasium id or a function that returns a new environment, such as "
            "lambda: gymnasium.make('Pendulum-v1'). Training and evaluation need several."
        )
    changes, arrays = _with_demos(settings, demos)
    choices = [f"{group}={changes.pop(group)}" for group in _GROUPS if group in changes]
    name = env if isinstance(env, str) else FROM_FUNCTION
    config = compose(["env=custom", f"env.id={json.dumps(name)}", *choices]).changed(changes)
    target = RunFolder(folder or f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S-%f}")
    function = None if isinstance(env, str) else env
    return _run(lambda launch: experiment.start(config, target, launch), target, function, arrays)


def resume(
    folder: Path | str,
    env: EnvFunction | None = None,
    demos: Demos | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """A function and arrays are not saved with a run, so pass the same ones again."""
    changes, arrays = _with_demos(settings, demos)
    target = RunFolder.existing(folder)
    return _run(lambda launch: experiment.resume(target, changes, launch), target, env, arrays)


def _with_demos(
    settings: Mapping[str, Any] | None, demos: Demos | None
) -> tuple[dict[str, Any], Any]:
    changes = flatten(settings or {})
    if isinstance(demos, str | os.PathLike):
        return changes | {"demos.path": os.fspath(demos)}, None
    return changes, demos


def _run(
    job: Callable[[experiment.Launch], Result],
    folder: RunFolder,
    env: EnvFunction | None,
    arrays: Any,
) -> Run:
    log_to_stderr()
    with stop_on() as stop:
        result = job(experiment.Launch(stop, env_function=env, demo_arrays=arrays))
    if result.status == "interrupted":
        raise KeyboardInterrupt(f"Go on with runner.resume({str(folder.path)!r}, ...)")
    if result.status == "failed":
        raise RunError(result.error)
    print(summary(result, folder.path))
    return Run(folder.path, result, env)
