"""Asking a saved policy, or a function that the user names, for actions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from runner.config.registry import import_name, make_importable
from runner.envs.controls import FunctionActor
from runner.envs.fingerprint import code_sha256
from runner.envs.rollouts import Actor, Remembering
from runner.envs.spaces import Observations
from runner.envs.task import Task
from runner.errors import InputError
from runner.policy.architecture import window_of
from runner.policy.fit import check_fit
from runner.policy.playing import PolicyWithMemory, policy_actor
from runner.policy.policy_file import load_policy, weights_sha256
from runner.policy.sb3_file import load_named_policy
from runner.runs.folder import RunFolder


def names_a_file(name: str) -> bool:
    """And not a function."""
    path = Path(name).expanduser()
    return path.suffix.lower() == ".zip" or path.name != name or path.exists()


@dataclass(frozen=True)
class NamedExpert:
    """An actor. In a checkpoint it stands as a hash, so that a resume refuses another expert."""

    act: Actor
    sha256: str  # of a policy's weights, or of a function's code and constants
    setting: str  # as the user would type it

    def __call__(self, observations: Observations) -> np.ndarray:
        return self.act(observations)

    def state_dict(self) -> dict[str, str]:
        return {"sha256": self.sha256}

    def load_state_dict(self, state: dict[str, str]) -> None:
        if state["sha256"] != self.sha256:
            raise InputError(
                f"The expert ({self.setting}) is not the one that this run began with: its hash is "
                f"{self.sha256[:12]}, not {state['sha256'][:12]}. Name the original one, or start "
                "a new run."
            )


def load_expert(
    name: str, task: Task, setting: str, device: torch.device, deterministic: bool = True
) -> NamedExpert:
    """`name` is a finished run's folder, an SB3 zip or module.function, and `setting` its key."""
    expert = load_player(name, task.plain, setting, device, deterministic)
    if isinstance(expert.act, Remembering):
        raise InputError(
            f"{expert.setting} has a history, chunks or a robot's limits, so it cannot be asked "
            "about single states. `record` it, and imitate that with algo=gail."
        )
    return expert


def load_player(
    name: str, task: Task, setting: str, device: torch.device, deterministic: bool
) -> NamedExpert:
    """The same for whole episodes, which may be played with a memory."""
    typed = f"{setting}={name}"
    if not names_a_file(name):
        function = import_name(name, setting)
        actor = FunctionActor(function, typed, task.action_space)
        return NamedExpert(actor, code_sha256(function), typed)
    if (path := Path(name).expanduser()).is_dir():
        folder = RunFolder.existing(path)
        make_importable(folder.read_info().source, folder.path)
        policy = load_policy(folder.policy_file, device)
    else:
        policy = load_named_policy(path, device)
    check_fit(window_of(policy) or policy, task, name)
    sha256 = weights_sha256(policy.state_dict())
    return NamedExpert(policy_actor(policy, deterministic), sha256, typed)


def actor_of(expert: Any, task: Task, deterministic: bool) -> Actor:
    """For an object of the user's: a function of one observation, or an SB3 model or policy."""
    if isinstance(expert, BaseAlgorithm | PolicyWithMemory):
        expert = expert.policy
    if isinstance(expert, BasePolicy):
        check_fit(window_of(expert) or expert, task, "the model")
        return policy_actor(expert, deterministic)
    if not callable(expert):
        raise InputError(
            f"`policy` is a {type(expert).__name__}. Give a function from one observation to an "
            "action, a Run, an SB3 model or its file, or 'keyboard'."
        )
    return FunctionActor(expert, getattr(expert, "__name__", "The policy"), task.action_space)
