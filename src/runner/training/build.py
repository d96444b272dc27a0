"""The second stage: the policy, the reward model, the objective and the learner, in that order."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

from runner.algos.base import Algorithm
from runner.algos.discriminator.learned_reward import LearnedReward
from runner.config.registry import plugin_class
from runner.config.schema import RunConfig
from runner.data.encoder import Encoder
from runner.data.expert import Expert
from runner.demos.demonstrations import windowed
from runner.devices.generators import device_generator
from runner.devices.graphs import Graphs
from runner.devices.placement import check_placement
from runner.envs.spaces import SMALLEST_IMAGE, ActionCodec, has_pixels
from runner.envs.task import Task
from runner.envs.windowed import windowed_task
from runner.errors import InputError
from runner.evaluation.budget import training_steps
from runner.learners.base import Learner
from runner.learners.cloning import first_layer
from runner.learners.precision import cloning_weight
from runner.learners.setup import Setup
from runner.learners.update import choose_path, is_small_mlp
from runner.nn.normaliser import Normaliser
from runner.nn.residual import Residual
from runner.policy.io import PolicyIo
from runner.policy.policy import Policy
from runner.policy.shared_encoder import whiten
from runner.policy.starting_policy import load_actor
from runner.runs.record import Clone
from runner.training.checks import room_for_networks
from runner.training.normalisation import run_normaliser, warn_of_lost_precision
from runner.training.positions import fitted_residual
from runner.training.prepare import Inputs
from runner.training.robot import check_start

log = logging.getLogger(__name__)

_USUAL_CLONING_STEPS = 5000
_SPARSE_START = 0.05  # of the usual weights, so that an input counts only once it has proved useful


def build_algorithm(inputs: Inputs, clone: Clone | None = None) -> Algorithm:
    """With its learner attached. `clone` is the one that held-out demonstrations chose."""
    config, device, clone = inputs.config, inputs.choice.device, clone or usual_clone(inputs.config)
    task, encoder, expert = encoded(inputs, clone)
    if not inputs.stored:
        warn_of_lost_precision(inputs.task, inputs.demos if expert else None)
    with room_for_networks(config, task.codec.size, device):
        setup = build_setup(inputs, task, encoder, clone)
        if inputs.shares_encoder and expert and not inputs.stored:
            whiten(setup.policy, expert.buffer.storage)
        settings = config.algo.resolved(clone.steps, cloning_weight(setup))
        algorithm: Algorithm = plugin_class("algo", config.algo.target)(settings, setup, expert)
        objective = algorithm.objective()
        learner = plugin_class("learner", config.learner.target)
        algorithm.attach(learner(setup.learner, setup, objective))

    demonstrated = expert and expert.buffer.storage.tensors
    check_placement(algorithm.state_dict() | {"demonstrations": demonstrated}, device)
    if (objective.uses_task_reward or config.policy.select == "return") and not task.gives_reward:
        raise InputError(
            "The environment's reward is None, and it must be one number, because these settings "
            "train on it. Give the environment a reward, or imitate demonstrations with algo=gail."
        )
    check_start(config, algorithm)
    if algorithm.step_unit == "environment":
        _warn_of_idle_settings(config, algorithm.first_update)
    return algorithm


def usual_clone(config: RunConfig) -> Clone:
    steps = config.algo.cloning_steps(config.total_steps)
    steps = min(_USUAL_CLONING_STEPS if steps == "auto" else steps, config.total_steps)
    return Clone(tuple(config.learner.layers()), steps)


def encoded(inputs: Inputs, clone: Clone) -> tuple[Task, Encoder, Expert | None]:
    """The task and the demonstrations as the networks see them."""
    config, device = inputs.config, inputs.choice.device
    task = windowed_task(inputs.task, clone.history or config.policy.history, config.policy.chunk)
    imitated = windowed(inputs.demos, task.window) if inputs.demos and config.algo.needs() else None
    if vision := inputs.vision:
        task, imitated = vision.task(task), imitated and vision.demonstrations(imitated)
    task = replace(task, angles=inputs.angles)
    normaliser = run_normaliser(inputs.stored, task, imitated, device)
    if clone.scaling == "centred" and not inputs.stored:
        normaliser = normaliser.centred(task.codec)
    check_placement({"normaliser": normaliser}, device)
    encoder = Encoder(task.codec, ActionCodec(task.action_space), normaliser, device)
    if clone.residual and inputs.stored:
        encoder = replace(encoder, residual=Residual(inputs.stored["residual"], device))
    elif clone.residual and imitated:
        encoder = replace(encoder, residual=fitted_residual(task, imitated, encoder))
    needs_next = "next_observations" in config.algo.needs()
    return task, encoder, None if imitated is None else Expert.of(imitated, encoder, needs_next)


def build_setup(inputs: Inputs, task: Task, encoder: Encoder, clone: Clone) -> Setup:
    config, reward = inputs.config, None
    settings = config.learner.for_chunks(task.chunk)
    if settings.net_arch == "auto":
        settings = settings.with_actor(clone.net_arch)
    if inputs.stored and config.reward_from:
        reward = LearnedReward(inputs.stored["reward"], encoder)
    kind: type[Learner] = plugin_class("learner", config.learner.target)
    sb3_class = kind.sb3_class_for(encoder.actions)
    path = choose_path(settings, encoder, plugin_class("algo", config.algo.target), kind)
    io = PolicyIo(sb3_class, settings, encoder, task, inputs.vision, inputs.shares_encoder)
    policy = Policy(io, settings.sb3_arguments(sb3_class), path.compiled)
    if inputs.start:
        load_actor(policy, inputs.start)
    elif clone.sparsity:
        first_layer(policy.actor).detach().mul_(_SPARSE_START)
    return Setup(
        *(task, policy, kind.build_critic(settings, policy), settings, kind.on_policy, path),
        Graphs(encoder.device if path.graphed else None),
        *(device_generator(encoder.device), config.env.n_envs, training_steps(config)),
        # A batched simulator may spend every second row on a reset.
        most_rows=training_steps(config) * (1 + config.env.vector),
        robot=config.env.robot,
        pretrained=bool(config.init_from),
        clone=clone,
        reward=reward,
    )


def plain_normaliser(inputs: Inputs, algorithm: Algorithm) -> Normaliser:
    """One that standardises single observations, as the distance to the expert needs."""
    setup = algorithm.setup
    is_plain = setup.task.history == 1 and not (inputs.vision or inputs.angles)
    if is_plain and setup.clone.scaling == "standardised":
        return algorithm.encoder.normaliser
    return run_normaliser(None, inputs.task, inputs.demos, inputs.choice.device)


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
    if io.vision:
        yield "Images pass through one frozen encoder, and the networks learn from its features."
    if io.shares_encoder:
        yield "Images pass through one encoder, which goes on training."
    if angles := setup.task.angles:
        names = ", ".join(f"{each.part or 'observation'}[{each.place}]" for each in angles)
        yield f"The networks read the sine and cosine of each angle that wraps around: {names}."
    if io.encoder.residual:
        yield "The actions follow observed positions, so the networks work on their differences."
    if setup.task.limits:
        yield str(setup.task.limits)
    if io.encoder.device.type == "cuda" and is_small_mlp(setup.learner, codec, setup.path.graphed):
        yield "A network this small usually trains faster with device=cpu than on the GPU."


def _warn_of_idle_settings(config: RunConfig, first_update: int) -> None:
    if first_update > training_steps(config):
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
