"""Asking a saved policy, or a function that the user names, for actions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.registry import import_name, make_importable
from runner.envs.controls import FunctionActor
from runner.envs.fingerprint import code_sha256
from runner.envs.rollouts import Actor
from runner.envs.spaces import Observations
from runner.envs.task import Task
from runner.errors import InputError
from runner.policy.fit import check_fit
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
    check_fit(policy, task, name)
    sha256 = weights_sha256(policy.state_dict())
    return NamedExpert(policy_actor(policy, deterministic), sha256, typed)


def policy_actor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """The policy's most likely action, or else a sampled one."""
    space = policy.observation_space

    def act(observations: Observations) -> np.ndarray:
        actions = policy.predict(_with_axes(observations, space), deterministic=deterministic)[0]
        return actions.astype(policy.action_space.dtype)

    return act


def _with_axes(observations: Any, space: Any) -> Any:
    """The policy takes a Box of shape () as one of shape (1,)."""
    if isinstance(observations, dict):
        return {key: _with_axes(part, space[key]) for key, part in observations.items()}
    return observations.reshape(-1, 1) if space.shape == (1,) else observations
