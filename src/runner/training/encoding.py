"""Training the image encoder by cloning, before it is frozen. It takes no step anywhere."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn
from torch.nn import functional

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
from runner.policy.vision import Vision, image_keys, in_pieces
from runner.system.progress import Bar, Progress

log = logging.getLogger(__name__)

_STEPS, _BATCH_SIZE, _RATE = 1500, 64, 3e-3
_MOST_ROWS = 50_000
_SHIFT = 4 / 84  # of a frame's side, as in DrQ-v2 (Yarats et al., 2022)
_FAINTEST = 1e-2  # of the channels' largest variance; whitening lifts nothing that is fainter
_NOTE = "training the image encoder"


def wants_encoder(config: RunConfig, task: Task) -> bool:
    """Whether a new run that inherits no network trains one."""
    learner, policy = config.learner, config.policy
    space = windowed_task(task, policy.history, policy.chunk).observation_space
    if learner.image_encoder == "separate" or not image_keys(space):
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


def trained_encoder(
    config: RunConfig,
    task: Task,
    demos: Demonstrations,
    device: torch.device,
    check_stop: Callable[[], None],
    progress: Progress,
) -> Vision:
    """A small MLP predicts the expert's action from its features, and is then thrown away."""
    task = windowed_task(task, config.policy.history, config.policy.chunk)
    wanted = config.algo.cloning_steps(config.total_steps)
    steps = min(_STEPS if wanted == "auto" else wanted, _STEPS, config.total_steps)
    log.info("Training the image encoder on the demonstrations.")
    with own_generators(derive_seed(config.seed or 0, Stream.ENCODER), device), progress:
        vision, generator = Vision.new(task.observation_space, device), device_generator(device)
        frames, others, actions = _examples(vision, task, windowed(demos, task.window))
        distribution, outputs = _distribution(ActionCodec(task.action_space))
        inputs = IMAGE_FEATURES * len(frames) + others.shape[1]
        head = nn.Sequential(*create_mlp(inputs, outputs, [64, 64])).to(device)
        adam = Adam(FlatParameters(nn.ModuleList([vision.encoders.requires_grad_(), head])))
        rows = torch.zeros(_BATCH_SIZE, dtype=torch.int64, device=device)
        for step in range(steps):
            check_stop()
            progress.show({"": Bar(step, steps, _NOTE)}, f"Still {_NOTE}")
            rows.random_(len(actions), generator=generator)
            pairs = zip(vision.encoders, frames, strict=True)
            features = [each.features(shifted(own[rows], generator)) for each, own in pairs]
            predicted = head(torch.cat([*features, others[rows]], dim=1))
            adam.set_rate(_RATE * min(1, 2 * (1 - step / steps)))
            adam.descend(distribution.cloning_loss(predicted, actions[rows]))
    vision.encoders.requires_grad_(False)
    return vision


def shifted(frames: Tensor, generator: torch.Generator) -> Tensor:
    """Each of (N, C, H, W) by its own random number of pixels. The edge fills the gap."""
    for axis in (2, 3):
        size = frames.shape[axis]
        if reach := round(_SHIFT * size):
            moves = frames.new_empty(len(frames), 1, dtype=torch.int64)
            moves.random_(-reach, reach + 1, generator=generator)
            places = (torch.arange(size, device=frames.device) + moves).clamp(0, size - 1)
            places = places[:, None, :, None] if axis == 2 else places[:, None, None]
            frames = frames.gather(axis, places.expand_as(frames))
    return frames


def _examples(
    vision: Vision, task: Task, demos: Demonstrations
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each image scaled down, the other parts standardised, and the actions."""
    assert demos.actions is not None
    rows, device = slice(None, None, 1 + len(demos) // _MOST_ROWS), vision.device
    parts, frames = parts_by_key(demos.take("observations", rows)), []
    for key, encoder in zip(vision.keys, vision.encoders, strict=True):
        frames.append(torch.cat([encoder.small(each) for each in in_pieces(parts[key], device)]))
        _fit_whitening(encoder, frames[-1])
    actions = ActionCodec(task.action_space).vector(demos.actions[rows])
    vectors = (p.flatten(parts[k]) for k, p in task.codec.vectors.items() if k not in vision.keys)
    others = np.hstack([actions[:, :0], *vectors])
    others = (others - others.mean(0)) / (others.std(0) + 1e-6)
    return frames, to_device(others, device), to_device(actions, device)


def _fit_whitening(encoder: nn.Module, frames: Tensor) -> None:
    """Stacked frames are nearly alike. Whitened, their differences count as much as they do."""
    pixels = frames[:: 1 + len(frames) // 1000].transpose(0, 1).flatten(1).cpu().double()
    variances, axes = torch.linalg.eigh(torch.atleast_2d(pixels.cov()))
    scales = (variances.clamp(min=0) + _FAINTEST * variances.max() + 1e-6).rsqrt()
    matrix = axes * scales @ axes.T
    encoder.get_buffer("whitening").copy_(matrix[:, :, None, None].float())
    encoder.get_buffer("offset").copy_(-functional.linear(pixels.mean(1), matrix).float())


def _distribution(actions: ActionCodec) -> tuple[Distribution, int]:
    """With the number of its parameters."""
    if actions.continuous:
        return SquashedGaussian(), 2 * actions.size
    return Categorical(actions.categories) if actions.categories else Bernoulli(), actions.size
