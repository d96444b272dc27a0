"""Asking a saved policy, or a function that the user names, for actions."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.registry import import_name, make_importable
from runner.envs.controls import FunctionActor
from runner.envs.rollouts import Actor
from runner.envs.task import Observations, Task
from runner.learners.export.fit import check_fit
from runner.learners.export.policy_file import load_policy
from runner.learners.export.sb3_file import load_named_policy
from runner.runs.folder import RunFolder


def names_a_file(name: str) -> bool:
    """And not a function."""
    path = Path(name).expanduser()
    return path.suffix.lower() == ".zip" or path.name != name or path.exists()


def load_expert(
    name: str, task: Task, setting: str, device: torch.device, deterministic: bool = True
) -> Actor:
    """`name` is a finished run's folder, an SB3 zip or module.function, and `setting` its key."""
    if not names_a_file(name):
        return FunctionActor(import_name(name, setting), f"{setting}={name}", task.action_space)
    if (path := Path(name).expanduser()).is_dir():
        folder = RunFolder.existing(path)
        make_importable(folder.read_source(), folder.path)
        policy = load_policy(folder.policy_file, device)
    else:
        policy = load_named_policy(path, device)
    check_fit(policy, task, name)
    return policy_actor(policy, deterministic)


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
