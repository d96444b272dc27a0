"""The second stage: the policy, the reward model, the objective and the learner, in that order."""

import logging
import math
from collections.abc import Iterator

from runner.algos.base import Algorithm
from runner.algos.discriminator.learned_reward import LearnedReward
from runner.config.registry import plugin_class
from runner.config.schema import RunConfig
from runner.data.encoder import Encoder
from runner.data.expert import Expert
from runner.devices.generators import device_generator
from runner.devices.graphs import Graphs
from runner.devices.placement import check_placement
from runner.envs.spaces import SMALLEST_IMAGE, ActionCodec, has_pixels
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.setup import Setup
from runner.learners.update import choose_path, is_small_mlp
from runner.policy.io import PolicyIo
from runner.policy.policy import Policy
from runner.policy.starting_policy import load_actor
from runner.training.checks import room_for_networks
from runner.training.normalisation import run_normaliser
from runner.training.prepare import Inputs

log = logging.getLogger(__name__)


def build_algorithm(inputs: Inputs) -> Algorithm:
    """With its learner attached."""
    config, task, device = inputs.config, inputs.task, inputs.choice.device
    imitated = inputs.demos if config.algo.needs() else None
    normaliser = run_normaliser(inputs.stored, task, imitated, device)
    check_placement({"normaliser": normaliser}, device)
    encoder = Encoder(task.codec, ActionCodec(task.action_space), normaliser, device)
    needs_next = "next_observations" in config.algo.needs()
    expert = None if imitated is None else Expert.of(imitated, encoder, needs_next)
    kind: type[Learner] = plugin_class("learner", config.learner.target)
    with room_for_networks(config, task.codec.size, device):
        setup = _setup(inputs, encoder, kind)
        algorithm: Algorithm = plugin_class("algo", config.algo.target)(config.algo, setup, expert)
        objective = algorithm.objective()
        algorithm.attach(kind(config.learner, setup, objective))

    demonstrated = expert and expert.buffer.storage.tensors
    check_placement(algorithm.state_dict() | {"demonstrations": demonstrated}, device)
    if (objective.uses_task_reward or config.policy.select == "return") and not task.gives_reward:
        raise InputError(
            "The environment's reward is None, and it must be one number, because these settings "
            "train on it. Give the environment a reward, or imitate demonstrations with algo=gail."
        )
    if algorithm.step_unit == "environment":
        _warn_of_idle_settings(config, algorithm.first_update)
    return algorithm


def _setup(inputs: Inputs, encoder: Encoder, kind: type[Learner]) -> Setup:
    config, settings, reward = inputs.config, inputs.config.learner, None
    if inputs.stored and config.reward_from:
        reward = LearnedReward(inputs.stored["reward"], encoder)
    sb3_class = kind.sb3_class_for(encoder.actions)
    path = choose_path(settings, encoder, plugin_class("algo", config.algo.target), kind)
    io = PolicyIo(sb3_class, settings, encoder)
    policy = Policy(io, settings.sb3_arguments(sb3_class), path.compiled)
    if inputs.start:
        load_actor(policy, inputs.start)
    return Setup(
        *(inputs.task, policy, kind.build_critic(settings, policy), settings, kind.on_policy, path),
        Graphs(encoder.device if path.graphed else None),
        *(device_generator(encoder.device), config.env.n_envs, config.total_steps),
        pretrained=bool(config.init_from),
        reward=reward,
    )


def work(setup: Setup) -> int:
    """Multiply-adds for one batch through the actor, roughly."""
    shapes = setup.policy.actor.flat.shapes
    weights = sum(shape.numel() for name, shape in shapes.items() if "value_net" not in name)
    pixels = sum(map(math.prod, setup.task.codec.image_shapes.values()))
    return setup.learner.batch_size * (weights + 256 * pixels)


def remarks(setup: Setup) -> Iterator[str]:
    """What a user should know about the policy's network."""
    codec, io = setup.task.codec, setup.policy.io
    frames = any(has_pixels(part.space, axes) for part in codec.vectors.values() for axes in (2, 3))
    if frames and not (io.is_custom or codec.flat_images):
        yield f"Images under {SMALLEST_IMAGE} pixels a side are read by the MLP, not by a CNN."
    on_gpu = io.encoder.device.type == "cuda"
    if setup.learner.cuda_graph and not on_gpu:
        yield "learner.cuda_graph has no effect without a GPU."
    if on_gpu and is_small_mlp(setup.learner, codec):
        yield "A network this small usually trains faster with device=cpu than on the GPU."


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
