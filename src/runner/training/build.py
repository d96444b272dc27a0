"""From a run's settings to the parts that train: encoder, learner and algorithm."""

import logging
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch

from runner import demos as demonstrations
from runner.algos.base import Algorithm
from runner.config.registry import plugin_class
from runner.config.schema import RunConfig
from runner.data.encoder import Encoder
from runner.data.expert import Expert
from runner.demos import Demonstrations
from runner.devices.generators import device_generator
from runner.devices.placement import check_placement
from runner.devices.resolve import free_memory
from runner.envs.episodic import Stream
from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool
from runner.envs.rollouts import random_actor
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.envs.task import Task
from runner.learners.base import Setup
from runner.nn.normaliser import Normaliser

log = logging.getLogger(__name__)

# Random steps that show how large observations get. Nothing is trained on them.
PROBE_STEPS = 500


def check_task(config: RunConfig, task: Task) -> None:
    """The checks that need no demonstrations, so that their messages come first."""
    ObservationCodec(task.observation_space)
    plugin_class("learner", config.learner.target).check_actions(ActionCodec(task.action_space))


def load_demonstrations(
    config: RunConfig, task: Task, seed: int, device: torch.device, arrays: Any = None
) -> Demonstrations | None:
    """Under algo=rl they are optional, and only give the score its scale."""
    settings, need_actions = config.demos, "actions" in config.algo.needs()
    if arrays is not None:
        return demonstrations.load(settings, task, seed, need_actions=need_actions, arrays=arrays)
    config.check_demos_path()
    if settings.path is None:
        return None
    room = free_memory(device)
    return demonstrations.load(settings, task, seed, need_actions=need_actions, device_bytes=room)


def build_algorithm(
    config: RunConfig,
    factory: EnvFactory,
    task: Task,
    demos: Demonstrations | None,
    seed: int,
    device: torch.device,
) -> Algorithm:
    codec = ObservationCodec(task.observation_space)
    random = _probe(factory, task, codec, seed)
    imitated = demos if config.algo.needs() else None
    typical = random if imitated is None else codec.vector(imitated.observations)
    normaliser = Normaliser.fit(codec, typical, random, device)
    check_placement({"normaliser": normaliser}, device)
    encoder = Encoder(codec, ActionCodec(task.action_space), normaliser, device)
    setup = Setup(encoder, device_generator(device), config.env.n_envs, config.total_steps)
    needs_next = "next_observations" in config.algo.needs()
    expert = None if imitated is None else Expert.of(imitated, encoder, needs_next)
    learner = partial(plugin_class("learner", config.learner.target), config.learner, setup)
    kind: type[Algorithm] = plugin_class("algo", config.algo.target)
    algorithm = kind(config.algo, setup, expert, learner)

    demonstrated = expert and expert.buffer.storage.tensors
    check_placement(algorithm.state_dict() | {"demonstrations": demonstrated}, device)
    first_update = algorithm.learner.first_update
    if algorithm.step_unit == "environment" and first_update > config.total_steps:
        log.warning(
            f"The first update comes at step {first_update:,}, after the run's end, "
            "so the policy will be untrained. Raise total_steps."
        )
    return algorithm


def _probe(factory: EnvFactory, task: Task, codec: ObservationCodec, seed: int) -> np.ndarray:
    """(N, D) observation vectors of a random policy."""
    if not codec.size:
        return np.zeros((1, 0), np.float32)
    act = random_actor(task.action_space, 1, seed, Stream.PROBE)
    with closing(EnvPool(factory, 1)) as pool:
        pool.start(seed, Stream.PROBE)
        steps = (pool.step(act(pool.observations)) for _ in range(PROBE_STEPS))
        vectors = np.concatenate([codec.vector(step.next_observations) for step in steps])
    # Training reports a NaN with its step. Here it must only not spoil the statistics.
    return np.where(np.isfinite(vectors), vectors, 0)
