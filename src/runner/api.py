"""Training from Python: arrays and an environment function in, a policy out."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.compose import CommandLine, resolved, source_of
from runner.config.paths import slug
from runner.config.plain import to_plain
from runner.config.registry import parse
from runner.config.schema import flatten, within
from runner.envs.factory import Env, function_id
from runner.errors import InputError, RunError
from runner.evaluation.saved_policy import Evaluation, open_policy
from runner.evaluation.saved_reward import Reward, reward_checkpoint
from runner.policy.architecture import limits_of, window_of
from runner.policy.playing import PolicyWithMemory
from runner.policy.policy_file import load_policy
from runner.runs.folder import RunFolder
from runner.runs.record import Result
from runner.runs.summary import summary
from runner.system.console import log_to_stderr
from runner.system.files import Output
from runner.system.signals import GuestStopRequest, stop_on
from runner.training import experiment
from runner.training.callbacks import Callback

EnvFunction = Callable[..., Env]
Demos = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | os.PathLike[str]
Settings = Mapping[str, Any]
_Job = Callable[[experiment.Launch], Result]

_GROUPS = ("algo", "learner", "device", "determinism")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    result: Result
    env: EnvFunction | None = None

    def policy(self) -> BasePolicy | PolicyWithMemory:
        """On the CPU. `predict(observation, state, episode_start)` gives (action, state).

        The state is None unless the run has a policy.history, a policy.chunk or env=robot.
        """
        policy = load_policy(RunFolder(self.folder).policy_file, torch.device("cpu"))
        return PolicyWithMemory(policy) if window_of(policy) or limits_of(policy) else policy

    def evaluate(
        self,
        episodes: int | None = None,
        seed: int | None = None,
        settings: Settings | None = None,
        deterministic: bool = True,
    ) -> Evaluation:
        """`settings` may change the environment, as {"env.kwargs.g": 12} does."""
        changes, _ = _with_demos(settings, None)
        with open_policy(self.folder, seed=seed, env_function=self.env, changes=changes) as policy:
            return policy.evaluate(episodes, deterministic)

    def export(
        self, out: Path | str, what: Literal["policy", "reward"] = "policy", overwrite: bool = False
    ) -> None:
        """Write the policy, or the learned reward, as .onnx or .pt2."""
        output = Output(out, overwrite)
        with open_policy(self.folder, env_function=self.env) as policy:
            policy.export(output, what)


def train(
    env: EnvFunction | str,
    demos: Demos | None = None,
    settings: Settings | None = None,
    folder: Path | str | None = None,
    callbacks: Sequence[Callback] = (),
    config_dir: Path | str | None = None,
) -> Run:
    """Do what the command line does.

    `env` is a Gymnasium id or a function that returns a new environment. `demos` is a dict of
    arrays, a list of such dicts (one an episode) or a path. `settings` has the command line's
    keys, such as {"learner": "ppo", "total_steps": 50_000}, and `config_dir` is its
    --config-dir. Each callback gets every row of metrics, and ends the run by returning False.
    """
    if not (isinstance(env, str) or callable(env)):
        raise InputError(
            "`env` must be a Gymnasium id or a function that returns a new environment, such as "
            "lambda: gymnasium.make('Pendulum-v1'). If there can be only one, let the function "
            "return that, and set env.instances=1."
        )
    changes, arrays = _with_demos(settings, demos)
    choices = [f"{group}={changes.pop(group)}" for group in _GROUPS if group in changes]
    preset = changes.pop("env", "custom")
    name = env if isinstance(env, str) else function_id(env)
    flags = [f"--config-dir={config_dir}"] if config_dir else []
    line = CommandLine(
        [*flags, f"env={preset}", f"env.id={json.dumps(name, ensure_ascii=False)}", *choices]
    )
    composed = line.compose()
    config = parse(line.settings(composed, changes))
    composed.name = config.name and slug(config.name)  # for the folder's name
    target = RunFolder(folder or resolved(composed, "hydra.run.dir"))
    job, function = partial(experiment.start, config, target), None if isinstance(env, str) else env
    return _run(job, target, function, callbacks, demo_arrays=arrays, source=source_of(composed))


def resume(
    folder: Path | str,
    env: EnvFunction | None = None,
    demos: Demos | None = None,
    settings: Settings | None = None,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Functions and arrays are not saved with a run, so pass the same ones again."""
    changes, arrays = _with_demos(settings, demos)
    target = RunFolder.existing(folder)
    job = partial(experiment.resume, target, changes)
    return _run(job, target, env, callbacks, demo_arrays=arrays)


def load_reward(run: Run | Path | str) -> Reward:
    """The reward that a run of AIRL or GAIL learned, as of its latest checkpoint."""
    return Reward(reward_checkpoint(run.folder if isinstance(run, Run) else run))


def _with_demos(settings: Settings | None, demos: Demos | None) -> tuple[dict[str, Any], Any]:
    given = flatten(settings or {}, whole=["env.kwargs"])
    given = {k: _as_path(v) if k in ("init_from", "reward_from") else v for k, v in given.items()}
    changes = flatten({k: to_plain(v, k) if within(k, ["env"]) else v for k, v in given.items()})
    if isinstance(demos, str | os.PathLike):
        return changes | {"demos.path": os.fspath(demos)}, None
    return changes, demos


def _as_path(value: Any) -> Any:
    value = value.folder if isinstance(value, Run) else value
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _run(
    job: _Job, folder: RunFolder, env: EnvFunction | None, callbacks: Sequence[Callback], **kw: Any
) -> Run:
    if not isinstance(callbacks, list | tuple):
        raise InputError("`callbacks` must be a list of functions. Write callbacks=[function].")
    log_to_stderr()
    with stop_on(kind=GuestStopRequest) as stop:
        result = job(experiment.Launch(stop, env_function=env, callbacks=callbacks, **kw))
    if result.status == "interrupted":
        raise KeyboardInterrupt(f"Go on with runner.resume({str(folder.path)!r}, ...)")
    if result.status == "failed":
        raise RunError(result.error)
    print(summary(result, folder.path))
    return Run(folder.path, result, env)
