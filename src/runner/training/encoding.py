"""Training the image encoder by cloning, before it is frozen. It takes no step anywhere."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn

from runner.config.schema import RunConfig
from runner.demos.demonstrations import Demonstrations, windowed
from runner.devices.generators import device_generator, own_generators
from runner.devices.transfer import to_device
from runner.envs.episodic import Stream, derive_seed
from runner.envs.spaces import ActionCodec, parts_by_key
from runner.envs.task import Task
from runner.envs.windowed import windowed_task
from runner.errors import InputError
from runner.nn.adam import Adam
from runner.nn.distributions import Bernoulli, Categorical, Distribution, SquashedGaussian
from runner.nn.flat import FlatParameters
from runner.policy.extractor import IMAGE_FEATURES
from runner.policy.frames import WHITENED_FRAMES, fit_whitening, shifted
from runner.policy.vision import Vision, image_keys, in_pieces
from runner.system.progress import Bar, Progress

log = logging.getLogger(__name__)

_STEPS, _BATCH_SIZE, _RATE = 1500, 64, 3e-3
_MOST_ROWS = 50_000
_NOTE = "training the image encoder"


def wants_encoder(config: RunConfig, task: Task) -> bool:
    """Whether a new run that inherits no network trains one."""
    learner, policy = config.learner, config.policy
    space = windowed_task(task, policy.history, policy.chunk).observation_space
    if learner.image_encoder in ("shared", "separate") or not image_keys(space):
        return False
    possible = (
        config.algo.cloning_steps(config.total_steps) and not learner.features_extractor_class
    )
    if learner.image_encoder == "frozen" and not possible:
        raise InputError(
            "learner.image_encoder=frozen is trained by cloning, and needs the built-in features "
            "extractor. Turn cloning on and leave out your own extractor, or use auto."
        )
    return bool(possible)


def shares_encoder(config: RunConfig, task: Task) -> bool:
    """Whether a new run with no frozen encoder has one that trains on."""
    learner = config.learner
    custom = learner.features_extractor_class or learner.features_extractor_kwargs
    possible = not (custom or config.init_from or config.reward_from)
    if learner.image_encoder == "shared" and not possible:
        raise InputError(
            "learner.image_encoder=shared is a new network of the built-in kind, so it does not "
            "fit init_from, reward_from or a features extractor's settings. Leave one side out."
        )
    return possible and learner.image_encoder != "separate" and bool(task.codec.image_shapes)


def trained_encoder(
    config: RunConfig,
    task: Task,
    demos: Demonstrations,
    rows: np.ndarray,
    device: torch.device,
    check_stop: Callable[[], None],
    progress: Progress,
) -> Vision:
    """A small MLP predicts the expert's action in those rows, and is then thrown away."""
    task = windowed_task(task, config.policy.history, config.policy.chunk)
    wanted = config.algo.cloning_steps(config.total_steps)
    steps = min(_STEPS if wanted == "auto" else wanted, _STEPS, config.total_steps)
    log.info("Training the image encoder on the demonstrations.")
    with own_generators(derive_seed(config.seed or 0, Stream.ENCODER), device), progress:
        vision, generator = Vision.new(task.observation_space, device), device_generator(device)
        frames, others, actions = _examples(vision, task, windowed(demos, task.window), rows)
        distribution, outputs = _distribution(ActionCodec(task.action_space))
        inputs = IMAGE_FEATURES * len(frames) + others.shape[1]
        head = nn.Sequential(*create_mlp(inputs, outputs, [64, 64])).to(device)
        adam = Adam(FlatParameters(nn.ModuleList([vision.encoders.requires_grad_(), head])))
        batch = torch.zeros(_BATCH_SIZE, dtype=torch.int64, device=device)
        for step in range(steps):
            check_stop()
            progress.show({"": Bar(step, steps, _NOTE)}, f"Still {_NOTE}")
            batch.random_(len(actions), generator=generator)
            pairs = zip(vision.encoders, frames, strict=True)
            features = [each.features(shifted(own[batch], generator)) for each, own in pairs]
            predicted = head(torch.cat([*features, others[batch]], dim=1))
            adam.set_rate(_RATE * min(1, 2 * (1 - step / steps)))
            adam.descend(distribution.cloning_loss(predicted, actions[batch]))
    vision.encoders.requires_grad_(False)
    return vision


def _examples(
    vision: Vision, task: Task, demos: Demonstrations, rows: np.ndarray
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each image scaled down, the other parts standardised, and the actions."""
    assert demos.actions is not None
    rows, device = rows[:: 1 + len(rows) // _MOST_ROWS], vision.device
    parts, frames = parts_by_key(demos.take("observations", rows)), []
    for key, encoder in zip(vision.keys, vision.encoders, strict=True):
        frames.append(torch.cat([encoder.small(each) for each in in_pieces(parts[key], device)]))
        fit_whitening(encoder, frames[-1][:: 1 + len(frames[-1]) // WHITENED_FRAMES])
    actions = ActionCodec(task.action_space).vector(demos.actions[rows])
    vectors = (p.flatten(parts[k]) for k, p in task.codec.vectors.items() if k not in vision.keys)
    others = np.hstack([actions[:, :0], *vectors])
    others = (others - others.mean(0)) / (others.std(0) + 1e-6)
    return frames, to_device(others, device), to_device(actions, device)


def _distribution(actions: ActionCodec) -> tuple[Distribution, int]:
    """With the number of its parameters."""
    if actions.continuous:
        return SquashedGaussian(), 2 * actions.size
    return Categorical(actions.categories) if actions.categories else Bernoulli(), actions.size
