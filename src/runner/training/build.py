"""From a run's settings to the parts that train: encoder, learner and algorithm."""

import logging
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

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
from runner.devices.resolve import Choice, free_memory, resolve_device
from runner.envs.spaces import ActionCodec
from runner.envs.task import Task
from runner.learners.setup import Setup
from runner.learners.update import is_small_mlp
from runner.nn.normaliser import Normaliser
from runner.training.checks import room_for_networks

log = logging.getLogger(__name__)


def automatic_device(config: RunConfig, task: Task, before: str | None) -> Choice:
    """What device=auto means. `before` is the device that a resumed run was on."""
    small = is_small_mlp(config.learner, task.codec)
    wants_gpu = getattr(config.learner, "cuda_graph", False) or str(before).startswith("cuda")
    if small and not wants_gpu:
        return Choice(torch.device("cpu"), "a network this small trains faster there than on a GPU")
    return resolve_device("auto")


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


def data_sha256(config: RunConfig, task: Task, device: torch.device, arrays: Any) -> str:
    """The hash of the rows that seed 0 subsamples, which all seeds of one data set share."""
    reader_log = logging.getLogger("runner.demos")
    level = reader_log.level
    reader_log.setLevel(logging.ERROR)  # its warnings have been given
    try:
        demos = load_demonstrations(config, task, 0, device, arrays)
    finally:
        reader_log.setLevel(level)
    assert demos is not None
    return demos.sha256()


def build_algorithm(
    config: RunConfig,
    task: Task,
    normaliser: Normaliser,
    demos: Demonstrations | None,
    device: torch.device,
    reward: Mapping[str, Any] | None = None,
) -> Algorithm:
    """`demos` are those to imitate, and `reward` is that of reward_from."""
    codec = task.codec
    check_placement({"normaliser": normaliser}, device)
    encoder = Encoder(codec, ActionCodec(task.action_space), normaliser, device)
    sizes = config.env.n_envs, config.total_steps
    setup = Setup(task, encoder, device_generator(device), *sizes, bool(config.init_from), reward)
    needs_next = "next_observations" in config.algo.needs()
    expert = None if demos is None else Expert.of(demos, encoder, needs_next)
    learner = partial(plugin_class("learner", config.learner.target), config.learner, setup)
    kind: type[Algorithm] = plugin_class("algo", config.algo.target)
    with room_for_networks(config, codec.size, device):
        algorithm = kind(config.algo, setup, expert, learner)

    demonstrated = expert and expert.buffer.storage.tensors
    check_placement(algorithm.state_dict() | {"demonstrations": demonstrated}, device)
    if algorithm.step_unit == "environment":
        _warn_of_idle_settings(config, algorithm.first_update)
    return algorithm


def _warn_of_idle_settings(config: RunConfig, first_update: int) -> None:
    if first_update > config.total_steps:
        log.warning(
            f"The first update comes at step {first_update:,}, after the run's end, "
            "so the policy will be untrained. Raise total_steps."
        )
    room, batch = getattr(config.learner, "buffer_size", math.inf), config.learner.batch_size
    if room < batch:
        log.warning(
            f"The replay buffer holds {room:,} transitions, fewer than a batch of {batch:,}, so "
            "every batch repeats the same few. Raise learner.buffer_size."
        )
