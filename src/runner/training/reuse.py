"""What a run takes over from an earlier one: its policy (init_from) or its reward (reward_from)."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.registry import make_importable, plugin_class
from runner.config.schema import RunConfig
from runner.devices.generators import own_generators
from runner.envs.spaces import ActionCodec
from runner.envs.task import Task
from runner.learners.export.fit import check_fit
from runner.learners.export.sb3_file import load_named_policy
from runner.learners.export.starting_policy import actor_settings
from runner.runs.folder import RunFolder
from runner.training.saved_policy import policy_of
from runner.training.saved_reward import Reward, reward_checkpoint

log = logging.getLogger(__name__)


def starting_policy(config: RunConfig, task: Task) -> tuple[RunConfig, BasePolicy]:
    """The policy, and the settings with its actor's architecture."""
    path, cpu = Path(config.init_from or ""), torch.device("cpu")
    with own_generators(0, cpu):
        if path.is_dir():
            folder = RunFolder.existing(path)
            make_importable(folder.read_source(), folder.path)
            policy, step, origin = policy_of(folder, None, cpu)
            log.info(f"Starting from the policy of step {step:,} of {path}, from {origin}.")
        else:
            policy = load_named_policy(path, cpu)
    check_fit(policy, task, "the policy in init_from")
    learner = plugin_class("learner", config.learner.target)
    sb3_class = learner.sb3_class_for(ActionCodec(task.action_space))
    changes = actor_settings(policy, config.learner, sb3_class)
    for key, value in changes.items():
        log.info(f"{key} is {value}, as the policy in init_from has it.")
    return config.changed(changes), policy


def inherited_reward(config: RunConfig, task: Task) -> Mapping[str, Any]:
    """The entries of a checkpoint that make up the reward. It reads normalised observations."""
    state = reward_checkpoint(config.reward_from or "")
    Reward(state).check_fit(task)
    if state["reward"]["form"]["reads"] != "s":
        log.warning(
            "The reward in reward_from mostly tells the expert from that run's own learner, and "
            "may teach a new one little. That of algo=airl algo.state_only=true is meant for this."
        )
    return {name: state[name] for name in ("reward", "normaliser")}
