"""Observations and actions as the networks see them: flat vectors, and images."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from runner.errors import InputError

Space = spaces.Space[Any]

# A batch of observations in the environment's own form: one array, or one a key of a Dict space.
Observations = np.ndarray | dict[str, np.ndarray]

# SB3's CNN needs this many pixels a side. Smaller images count as vectors.
SMALLEST_IMAGE = 36

# Bounds beyond this stand for "none", as the largest float32 often does.
_LARGEST_BOUND = 1e15

# The key of the single part of an observation that is no Dict.
WHOLE = ""


_SIMPLE = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def parts_by_key(observations: Observations) -> dict[str, np.ndarray]:
    return observations if isinstance(observations, dict) else {WHOLE: observations}


def has_pixels(space: Space, axes: int = 3) -> bool:
    """With three axes, this is SB3's idea of an image. A grey frame may have two."""
    return (
        isinstance(space, spaces.Box)
        and len(space.shape) == axes
        and space.dtype == np.uint8
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An image's (C, H, W). As in SB3, the channels come first already if they are the fewest."""
    if len(shape) == 2:
        return (1, *shape)
    return shape if np.argmin(shape) == 0 else (shape[2], *shape[:2])


def categories(space: Space) -> list[int]:
    """The number of choices in each categorical dimension; empty for other spaces."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else []


def _check_kinds(space: Space, parts: dict[str, Space]) -> None:
    if not (odd := [key for key, part in parts.items() if not isinstance(part, _SIMPLE)]):
        return
    kept = [key for key, part in parts.items() if _is_numeric(part)]
    wrappers = []
    if len(kept) < len(parts):
        keys = json.dumps(kept, separators=(",", ":"))
        wrappers.append(
            f"{{name:gymnasium.wrappers.FilterObservation,kwargs:{{filter_keys:{keys}}}}}"
        )
    if set(odd) & set(kept):
        wrappers.append("gymnasium.wrappers.FlattenObservation")
    setting = shlex.quote(f"env.wrappers=[{','.join(wrappers)}]")
    remedy = f"Add {setting}." if kept else "Turn it into numbers in a wrapper (env.wrappers)."
    raise InputError(
        f"The observation space {space} is not supported: it must be a Box, Discrete, "
        f"MultiDiscrete or MultiBinary, or a flat Dict of those. {remedy}"
    )


def _is_numeric(space: Space) -> bool:
    """Whether flattening it gives a fixed number of numbers that mean something."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_numeric, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, _SIMPLE)


def _check(space: Space, what: str) -> None:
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

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)


class Angle(NamedTuple):
    """A number that wraps around."""

    part: str
    place: int  # in that part of a single observation, flattened
    period: float


class Waves(NamedTuple):
    """Column i is x = raw[sources[i]], or sin(rates[i] x + phases[i]) where that rate is not 0."""

    sources: np.ndarray
    rates: np.ndarray
    phases: np.ndarray

    @classmethod
    def of(cls, periods: np.ndarray) -> "Waves":
        """A raw column with a finite period becomes its sine and then its cosine."""
        sources = np.arange(len(periods)).repeat(1 + np.isfinite(periods))
        is_second = np.diff(sources, prepend=-1) == 0
        return cls(sources, 2 * np.pi / periods[sources], is_second * np.pi / 2)

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        values = raw[:, self.sources]
        waves = np.sin(values * self.rates + self.phases).astype(raw.dtype)
        return np.where(self.rates > 0, waves, values)

    def lists(self) -> list[list[Any]]:
        return [each.tolist() for each in self]


class ObservationCodec:
    """Splits observations into one vector, in the order of SB3's features, and CHW images.

    `flat_images` serves a stored network that reads two kinds of frame as plain numbers: grey ones
    with no channel axis, and small ones that go to a features extractor of the user's.

    In a `history`, the vector holds each older observation's difference from the next. Normalised,
    those show speeds, which would otherwise be lost between nearly equal inputs. The parts in
    `features` are an encoder's, and stand for a whole history. Each of the `angles` takes two
    columns, for its sine and its cosine.
    """

    def __init__(
        self,
        space: Space,
        flat_images: bool = False,
        history: int = 1,
        features: Sequence[str] = (),
        angles: Sequence[Angle] = (),
    ) -> None:
        self.space, self.flat_images = space, flat_images
        self.is_dict = isinstance(space, spaces.Dict)
        self.parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {WHOLE: space}
        self.vectors: dict[str, VectorPart] = {}
        self.image_shapes: dict[str, tuple[int, ...]] = {}
        self.size, periods = 0, []
        _check_kinds(space, self.parts)
        for key, part in self.parts.items():
            _check(part, f"observation[{key!r}]" if self.is_dict else "observation")
            shape = part.shape or ()
            is_image = has_pixels(part) or (has_pixels(part, axes=2) and not flat_images)
            if is_image and sorted(shape)[-2] >= SMALLEST_IMAGE:
                self.image_shapes[key] = channels_first(shape)
            else:
                flatten = Flattener(part)
                periods.append(own := np.full(flatten.size, np.inf))
                for angle in (each for each in angles if each.part == key):
                    own.reshape(history, -1)[:, angle.place] = angle.period
                columns = slice(self.size, self.size + len(own) + int(np.isfinite(own).sum()))
                self.vectors[key] = VectorPart(part, flatten, columns)
                self.size = columns.stop
        self.waves = Waves.of(np.concatenate(periods)) if angles else None
        pairs = [
            (column, column + part.size // history)
            for key, part in self.vectors.items()
            if history > 1 and np.dtype(part.space.dtype).kind == "f" and key not in features
            for column in range(part.columns.start, part.columns.stop - part.size // history)
        ]
        self.older, self._newer = np.array(pairs, int).reshape(-1, 2).T

    def vector(self, observations: Observations, dtype: type = np.float32) -> np.ndarray:
        """(N, size)"""
        parts = parts_by_key(observations)
        rows = [part.flatten(parts[key], dtype) for key, part in self.vectors.items()]
        if not rows:
            return np.empty((len(parts[next(iter(self.parts))]), 0), np.float32)
        raw = rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)
        return self.differenced(self.waves(raw) if self.waves else raw)

    def differenced(self, vectors: np.ndarray) -> np.ndarray:
        if len(self.older):
            vectors = vectors.copy()
            vectors[:, self.older] -= vectors[:, self._newer]
        return vectors

    def differences(self) -> np.ndarray:
        """(size, size) the matrix by which `differenced` multiplies."""
        return self.differenced(np.eye(self.size))

    def columns_in(self, other: "ObservationCodec") -> list[int]:
        """Where this vector's columns are in that of the same parts in another order."""
        return [i for key in self.vectors for i in range(other.size)[other.vectors[key].columns]]

    def names(self) -> list[str]:
        """Of the vector's columns."""
        return [
            f"{key or 'observation'}[{index}]"
            for key, part in self.vectors.items()
            for index in range(part.size)
        ]

    def images(self, observations: Observations) -> dict[str, np.ndarray]:
        """(N, C, H, W) uint8 for each image."""
        parts = parts_by_key(observations)
        return {
            key: as_chw(parts[key].astype(np.uint8, copy=False), shape)
            for key, shape in self.image_shapes.items()
        }


def as_chw(frames: Any, shape: tuple[int, ...]) -> Any:
    """A view of an array or a tensor of frames as (N, *shape), which has the channels first."""
    if frames.ndim == 3:
        return frames[:, None]
    return frames if frames.shape[1:] == shape else frames.swapaxes(1, 3).swapaxes(2, 3)


class ActionCodec:
    """Learners and the discriminator see Box actions in [-1, 1], whatever the bounds."""

    def __init__(self, space: Space) -> None:
        if not isinstance(space, _SIMPLE):
            raise InputError(
                f"The action space {space} is not supported. Make it a Box, Discrete, "
                "MultiDiscrete or MultiBinary in a gymnasium.ActionWrapper (env.wrappers)."
            )
        _check(space, "action")
        self.space = space
        self._flatten = Flattener(space)
        self.size = self._flatten.size
        self.categories = self._flatten.categories
        self.continuous = isinstance(space, spaces.Box)
        if isinstance(space, spaces.Box):
            self.low, self.high = (np.ravel(b).astype(float) for b in (space.low, space.high))
            if not space.is_bounded() or not np.issubdtype(space.dtype, np.floating):
                raise InputError(
                    f"The action space {space} must hold floats between finite bounds. "
                    "Give the environment such a space, or wrap it (env.wrappers)."
                )
            if np.abs([self.low, self.high]).max() > _LARGEST_BOUND:
                raise InputError(
                    f"The action space {space} has bounds that stand for infinity, and a policy "
                    "acts over all the range between them. Give the environment the bounds that "
                    "its actions really have, or wrap it (env.wrappers)."
                )
            self.centre = (self.high + self.low) / 2
            self.radius = np.where(self.high > self.low, (self.high - self.low) / 2, 1)

    def vector(self, actions: np.ndarray) -> np.ndarray:
        """From the environment's units to (N, size) float32: in [-1, 1], or one-hot."""
        if not self.continuous:
            return self._flatten(actions)
        scaled = (actions.reshape(len(actions), -1) - self.centre) / self.radius
        return _clip(scaled, -1, 1).astype(np.float32)

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        """From a policy's samples (scaled and perhaps too large, or indices) to the environment."""
        if self.continuous:
            samples = _clip(self.centre + self.radius * samples, self.low, self.high)
        return samples.astype(self.space.dtype).reshape(len(samples), *(self.space.shape or ()))
