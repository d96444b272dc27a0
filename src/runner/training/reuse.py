"""What a run takes over from an earlier one: its policy (init_from) or its reward (reward_from)."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.policies import BasePolicy

from runner.algos.discriminator.learned_reward import reordered_reward
from runner.config.registry import make_importable, plugin_class
from runner.config.schema import RunConfig
from runner.devices.generators import own_generators
from runner.envs.spaces import ActionCodec, Angle
from runner.envs.task import Task
from runner.envs.windowed import windowed_task
from runner.errors import InputError
from runner.evaluation.saved_policy import policy_of
from runner.evaluation.saved_reward import (
    Reward,
    encoder_trains_on,
    reward_checkpoint,
    reward_normaliser,
    seeing_policy,
)
from runner.policy.architecture import angles_of, window_of
from runner.policy.fit import as_seen_by
from runner.policy.policy_file import described_angles
from runner.policy.sb3_file import load_named_policy
from runner.policy.starting_policy import actor_settings
from runner.policy.vision import Vision
from runner.runs.folder import RunFolder
from runner.training.resuming import as_begun

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")


class Inheritance(NamedTuple):
    config: RunConfig  # as earlier networks need it, like the task
    task: Task
    start: BasePolicy | None
    stored: Mapping[str, Any] | None  # a normaliser and a reward
    seeing: BasePolicy | None  # a policy whose frozen image encoder the run goes on with
    angles: tuple[Angle, ...]  # that the earlier networks read as a sine and a cosine


def inheritance(config: RunConfig, task: Task, checkpoint: Mapping[str, Any] | None) -> Inheritance:
    """A run's own checkpoint stands in for all earlier runs."""
    if checkpoint is not None:
        seeing = None if encoder_trains_on(checkpoint) else seeing_policy(checkpoint)
        angles = described_angles(checkpoint.get("policy", {}).get("description", {}))
        return Inheritance(config, as_begun(task, checkpoint), None, checkpoint, seeing, angles)
    task.check_steady()
    policy = stored = seeing = None
    angles = ()
    if config.init_from:
        config, task, policy = _starting_policy(config, task)
        seeing, angles = policy if Vision.of(policy, _CPU) else None, angles_of(policy)
    if config.reward_from:
        task, stored, seeing, angles = _inherited_reward(config, task, policy)
    if (policy or stored) and not seeing and config.learner.image_encoder == "frozen":
        raise InputError(
            "learner.image_encoder=frozen does not fit the earlier run, which has no frozen "
            "encoder. Leave it out."
        )
    if seeing and config.learner.image_encoder == "separate":
        raise InputError(
            "learner.image_encoder=separate does not fit the earlier run, whose encoder is frozen. "
            "Leave it out."
        )
    return Inheritance(config, task, policy, stored, seeing, angles)


def _starting_policy(config: RunConfig, task: Task) -> tuple[RunConfig, Task, BasePolicy]:
    """The settings with the policy's architecture, the task as it sees that, and the policy."""
    path, cpu = Path(config.init_from or ""), _CPU
    with own_generators(0, cpu):
        if path.is_dir():
            folder = RunFolder.existing(path)
            make_importable(folder.read_info().source, folder.path)
            policy, step, origin = policy_of(folder, None, cpu)
            log.info(f"Starting from the policy of step {step:,} of {path}, from {origin}.")
        else:
            policy = load_named_policy(path, cpu)
    task = as_seen_by(policy, task, "the policy in init_from")
    learner = plugin_class("learner", config.learner.target)
    sb3_class = learner.sb3_class_for(ActionCodec(policy.action_space))
    changes = actor_settings(policy, config.learner, sb3_class)
    for name in ("history", "chunk"):
        if (own := getattr(window_of(policy), name, 1)) != getattr(config.policy, name):
            changes[f"policy.{name}"] = own
    for key, value in changes.items():
        log.info(f"{key} is {value}, as the policy in init_from has it.")
    return config.changed(changes), task, policy


def _inherited_reward(
    config: RunConfig, task: Task, start: BasePolicy | None
) -> tuple[Task, Mapping[str, Any], BasePolicy | None, tuple[Angle, ...]]:
    """The task as the reward sees it, the entries of a checkpoint that make up the reward, any
    policy whose encoder it reads, and its angles."""
    state = reward_checkpoint(config.reward_from or "")
    reward = Reward(state)
    window = config.policy.history, config.policy.chunk
    reward.check_fit(windowed_task(task, *window))
    if not config.init_from:
        task = task.laid_out_like(reward.observation_space, reward.codec.flat_images)
    if start and set(angles_of(start)) != set(reward.angles):
        raise InputError(
            "The runs in init_from and reward_from differ in the angles that they read as a sine "
            "and a cosine. Take both from one run, or train both with learner.clone_search=false."
        )
    seen, vision = replace(windowed_task(task, *window), angles=reward.angles), reward.vision
    theirs = Vision.of(start, _CPU)
    if start and not (vision.equals(theirs) if vision and theirs else vision is theirs):
        raise InputError(
            "The runs in init_from and reward_from read images through different encoders. Take "
            "both from one run, or train both with learner.image_encoder=separate."
        )
    codec = (vision.task(seen) if vision else seen).codec
    if reward.codec.image_shapes != codec.image_shapes:
        raise InputError(
            "Of the runs in init_from and reward_from, one reads grey frames as images and the "
            "other as plain numbers. Train the older of the two again."
        )
    if RunFolder(config.reward_from or "").read_as_stored()["algo"]["name"] == "gail":
        log.warning(
            "The reward in reward_from is GAIL's, which mostly tells the expert from that run's "
            "own learner, and may teach a new one little. That of algo=airl is meant for this."
        )
    columns = codec.columns_in(reward.codec)
    return (
        task,
        {
            "reward": reordered_reward(state["reward"], reward.codec, codec),
            "normaliser": {
                name: values[columns] for name, values in reward_normaliser(state).items()
            },
        },
        seeing_policy(state),
        reward.angles,
    )
