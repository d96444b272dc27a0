"""A frozen image encoder, which turns a task with images into one of flat vectors.

The environment and the demonstrations both pass through it, so learners never see an image.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from runner.demos import Demonstrations
from runner.devices.transfer import to_device, to_numpy
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import WHOLE, Observations, Space, has_pixels, parts_by_key
from runner.envs.task import Task
from runner.envs.windowed import PoolWrapper
from runner.policy.extractor import IMAGE_FEATURES, feature_space, image_encoder

SMALLEST_FRAME = 7  # pixels a side
_BYTES_AT_A_TIME = 2**22


def image_keys(space: Space) -> list[str]:
    """The parts that an encoder can read."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {WHOLE: space}
    frames = {k: v for k, v in parts.items() if has_pixels(v) or has_pixels(v, axes=2)}
    return [key for key, part in frames.items() if sorted(part.shape or ())[-2] >= SMALLEST_FRAME]


def with_features(task: Task, keys: list[str]) -> Task:
    """In place of those images. Its probe stays as it is."""
    own = task.observation_space
    return replace(task, observation_space=feature_space(own, keys), unencoded=(own, tuple(keys)))


class Vision:
    """`encoders` has one network for each image, in the order of `keys`."""

    def __init__(self, keys: list[str], encoders: nn.ModuleList, device: torch.device) -> None:
        self.keys, self.device = keys, device
        self.encoders: Any = encoders.to(device).requires_grad_(False)

    @classmethod
    def new(cls, space: Any, device: torch.device) -> "Vision":
        keys, kind = image_keys(space), image_encoder()
        encoders = nn.ModuleList(kind((space[key] if key else space).shape) for key in keys)
        return cls(keys, encoders, device)

    @classmethod
    def of(cls, policy: BasePolicy | None, device: torch.device) -> "Vision | None":
        """That of a saved policy, if it has one."""
        if not (keys := getattr(policy, "encoded_images", None)):
            return None
        network: Any = getattr(policy, "actor", policy)
        return cls(keys, copy.deepcopy(network.features_extractor.encoders), device)

    def equals(self, other: "Vision") -> bool:
        pairs = zip(self.weights().values(), other.weights().values(), strict=False)
        return self.keys == other.keys and all(own.cpu().equal(its.cpu()) for own, its in pairs)

    def weights(self) -> dict[str, Tensor]:
        return dict(self.encoders.state_dict(prefix="encoders."))

    def on_tensors(self, parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """With (N, IMAGE_FEATURES) in place of each image."""
        pairs = zip(self.keys, self.encoders, strict=True)
        return {**parts, **{key: encoder(parts[key]) for key, encoder in pairs}}

    def __call__(self, observations: Observations) -> Observations:
        """The same, on the host."""
        parts = dict(parts_by_key(observations))
        for key, encoder in zip(self.keys, self.encoders, strict=True):
            found = [to_numpy(encoder(each)) for each in in_pieces(parts[key], self.device)]
            parts[key] = np.concatenate(found)
        return parts.get(WHOLE, parts)

    def task(self, task: Task) -> Task:
        if probe := task.probe:
            now, then = map(self._probed, (probe.observations, probe.next_observations))
            probe = probe._replace(observations=now, next_observations=then)
        return replace(with_features(task, self.keys), probe=probe)

    def demonstrations(self, demos: Demonstrations) -> Demonstrations:
        frames = dict(demos.frames)
        for field in {name.partition("/")[0] for name in frames}:
            names = {name.partition("/")[2]: name for name in frames if name.startswith(field)}
            found = parts_by_key(self({key: frames[name] for key, name in names.items()}))
            frames |= {name: found[key] for key, name in names.items()}
        return replace(demos, frames=frames)

    def _probed(self, parts: Any) -> Observations:
        """A probe keeps large images only for an algorithm that learns from it."""
        if all(key in parts for key in self.keys):
            return parts_by_key(self(parts))
        count = len(next(iter(parts.values())))
        return parts | {key: np.zeros((count, IMAGE_FEATURES), np.float32) for key in self.keys}


def in_pieces(frames: np.ndarray, device: torch.device) -> Iterator[Tensor]:
    size = 1 + _BYTES_AT_A_TIME // frames[0].size
    return (to_device(frames[n : n + size], device) for n in range(0, len(frames), size))


class EncodedPool(PoolWrapper):
    """Environments whose images come as features. Each frame is encoded once."""

    def __init__(self, pool: EnvPool, vision: Vision) -> None:
        super().__init__(pool)
        self._vision = vision
        self._latest: tuple[Any, Any] = None, None

    @property
    def observations(self) -> Observations:
        return self._encoded(self.pool.observations)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        before, step = self.observations, self.pool.step(actions)
        self.taken, self.singles = self.pool.taken, self.pool.singles
        following = self._encoded(step.next_observations)
        return step._replace(observations=before, next_observations=following)

    def _encoded(self, observations: Any) -> Any:
        if observations is not self._latest[0]:
            self._latest = observations, self._vision(observations)
        return self._latest[1]
