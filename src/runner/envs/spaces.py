"""Observations and actions as the networks see them: flat vectors, and images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.envs.task import Observations
from runner.errors import InputError

Space = spaces.Space[Any]

# SB3's CNN needs this many pixels a side. Smaller images count as vectors.
SMALLEST_IMAGE = 36

# Bounds beyond this stand for "none", as the largest float32 often does.
_LARGEST_BOUND = 1e15

# The key of the single part of an observation that is no Dict.
WHOLE = ""


def has_pixels(space: Space) -> bool:
    """SB3's idea of an image."""
    return (
        isinstance(space, spaces.Box)
        and len(space.shape) == 3
        and space.dtype == np.uint8
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def categories(space: Space) -> list[int]:
    """The number of choices in each categorical dimension; empty for other spaces."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else []


def _check(space: Space, what: str) -> None:
    if not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise InputError(
            f"The {what} space {space} is not supported. Wrap the environment so that it is a Box, "
            "Discrete, MultiDiscrete or MultiBinary (observations may also be a flat Dict of "
            "those), for example with env.wrappers=[gymnasium.wrappers.FlattenObservation]."
        )
    if np.any(getattr(space, "start", 0)):
        raise InputError(
            f"The {what} space {space} does not count from 0, which SB3 policies need. "
            "Wrap the environment to shift it (env.wrappers)."
        )
    if not isinstance(space, spaces.Box) and len(space.shape or ()) > 1:
        raise InputError(
            f"The {what} space {space} has several axes, which SB3 policies cannot take. "
            "Wrap the environment to flatten it (env.wrappers)."
        )


def _clip(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Several times as fast as NumPy's own, on the few numbers of one step."""
    return np.minimum(np.maximum(values, low), high)


class Flattener:
    """Values of one simple space as float32 rows, with categories one-hot."""

    def __init__(self, space: Space) -> None:
        self.categories = categories(space)
        self.size = sum(self.categories) or int(np.prod(space.shape or ()))
        self._offsets = np.cumsum([0, *self.categories[:-1]])

    def __call__(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        rows = values.reshape(len(values), -1)
        if not self.categories:
            return rows.astype(dtype, copy=False)
        one_hot = np.zeros((len(rows), self.size), np.float32)
        one_hot[np.arange(len(rows))[:, None], rows.astype(np.int64) + self._offsets] = 1
        return one_hot


@dataclass(frozen=True)
class VectorPart:
    space: Space
    flatten: Flattener
    columns: slice


class ObservationCodec:
    """Splits observations into one vector, in the order of SB3's features, and CHW images."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.is_dict = isinstance(space, spaces.Dict)
        self.parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {WHOLE: space}
        self.vectors: dict[str, VectorPart] = {}
        self.image_shapes: dict[str, tuple[int, ...]] = {}
        self.size = 0
        for key, part in self.parts.items():
            _check(part, f"observation[{key!r}]" if self.is_dict else "observation")
            shape = part.shape or ()
            if has_pixels(part) and sorted(shape)[1] >= SMALLEST_IMAGE:
                channels_first = np.argmin(shape) == 0
                self.image_shapes[key] = shape if channels_first else (shape[2], *shape[:2])
            else:
                flatten = Flattener(part)
                columns = slice(self.size, self.size + flatten.size)
                self.vectors[key] = VectorPart(part, flatten, columns)
                self.size = columns.stop

    def vector(self, observations: Observations, dtype: type = np.float32) -> np.ndarray:
        """(N, size)"""
        parts = self._by_key(observations)
        rows = [part.flatten(parts[key], dtype) for key, part in self.vectors.items()]
        if not rows:
            return np.empty((len(parts[next(iter(self.parts))]), 0), np.float32)
        return rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)

    def names(self) -> list[str]:
        """Of the vector's columns."""
        return [
            f"{key or 'observation'}[{index}]"
            for key, part in self.vectors.items()
            for index in range(part.flatten.size)
        ]

    def images(self, observations: Observations) -> dict[str, np.ndarray]:
        """(N, C, H, W) uint8 for each image."""
        parts = self._by_key(observations)
        images = {key: parts[key].astype(np.uint8, copy=False) for key in self.image_shapes}
        return {
            key: batch if batch.shape[1:] == self.image_shapes[key] else batch.transpose(0, 3, 1, 2)
            for key, batch in images.items()
        }

    @staticmethod
    def _by_key(observations: Observations) -> dict[str, np.ndarray]:
        return observations if isinstance(observations, dict) else {WHOLE: observations}


class ActionCodec:
    """Learners and the discriminator see Box actions in [-1, 1], whatever the bounds."""

    def __init__(self, space: Space) -> None:
        _check(space, "action")
        self.space = space
        self._flatten = Flattener(space)
        self.size = self._flatten.size
        self.categories = self._flatten.categories
        self.continuous = isinstance(space, spaces.Box)
        if isinstance(space, spaces.Box):
            self._low, self._high = (np.ravel(b).astype(float) for b in (space.low, space.high))
            if not space.is_bounded() or not np.issubdtype(space.dtype, np.floating):
                raise InputError(
                    f"The action space {space} must hold floats between finite bounds. "
                    "Give the environment such a space, or wrap it (env.wrappers)."
                )
            if np.abs([self._low, self._high]).max() > _LARGEST_BOUND:
                raise InputError(
                    f"The action space {space} has bounds that stand for infinity, and a policy "
                    "acts over all the range between them. Give the environment the bounds that "
                    "its actions really have, or wrap it (env.wrappers)."
                )
            self.centre = (self._high + self._low) / 2
            self.radius = np.where(self._high > self._low, (self._high - self._low) / 2, 1)

    def vector(self, actions: np.ndarray) -> np.ndarray:
        """From the environment's units to (N, size) float32: in [-1, 1], or one-hot."""
        if not self.continuous:
            return self._flatten(actions)
        scaled = (actions.reshape(len(actions), -1) - self.centre) / self.radius
        return _clip(scaled, -1, 1).astype(np.float32)

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        """From a policy's samples (scaled and perhaps too large, or indices) to the environment."""
        if self.continuous:
            samples = _clip(self.centre + self.radius * samples, self._low, self._high)
        return samples.astype(self.space.dtype).reshape(len(samples), *(self.space.shape or ()))
