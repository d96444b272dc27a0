"""How far a policy's states lie from the demonstrated ones. No reward is involved."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from runner.demos import Demonstrations
from runner.devices.transfer import to_numpy
from runner.envs.spaces import ObservationCodec, Observations
from runner.nn.normaliser import Normaliser
from runner.system.files import atomic_path

POINTS = 600  # of each side, at most
FAR = 3.0  # the cost of a missing state, and the most that any other costs
_ENDINGS_SHARE = 0.2
_IMAGE_CELLS = 8  # a side
_LONGEST, _UNKNOWN_LENGTH = 10_000, 1000


@dataclass(frozen=True)
class Reference:
    """The demonstrations, as a policy is compared with them. A state is a row of features."""

    mean: np.ndarray  # (F,) a feature is (value − mean) / deviation
    deviation: np.ndarray
    states: np.ndarray  # (N, F) spread evenly over the data
    endings: np.ndarray  # (M, F) the states from which episodes terminated
    ends_early: bool  # whether most of the expert's episodes terminate
    horizon: int  # the steps of an episode that count
    names: Sequence[str] = ()  # (F,) for reports

    @classmethod
    def of(
        cls,
        demos: Demonstrations,
        codec: ObservationCodec,
        normaliser: Normaliser,
        limit: int | None,
    ) -> "Reference":
        """`limit` is the environment's time limit."""
        states = _values(codec, demos.take("observations", _evenly(len(demos), POINTS)))
        pixels = states[:, codec.size :]
        spread = np.full(pixels.shape[1], np.sqrt(pixels.var(0).mean()) + 1 if pixels.size else 1)
        mean = np.append(to_numpy(normaliser.mean), pixels.mean(0))
        deviation = np.append(to_numpy(normaliser.deviation), spread)
        last, endings = np.flatnonzero(demos.terminals), states[:0]
        if len(last):
            endings = _values(codec, demos.take("observations", last[_evenly(len(last), POINTS)]))
        ends_early = (demos.terminated_share or 0) >= 0.5
        ample = round(4 * demos.episode_length) if demos.episode_length else _UNKNOWN_LENGTH
        horizon = min(limit or ample, ample if ends_early else _LONGEST)
        states, endings = ((rows - mean) / deviation for rows in (states, endings))
        return cls(mean, deviation, states, endings, ends_early, horizon, _names(codec))

    def features(self, codec: ObservationCodec, observations: Observations) -> np.ndarray:
        return ((_values(codec, observations) - self.mean) / self.deviation).astype(np.float32)

    def distance(self, episodes: Sequence[np.ndarray], terminated: np.ndarray) -> float:
        """From each episode's (T, F) states, and whether it terminated within the horizon.

        Where the expert goes on, an episode that terminates lacks the rest of its states. Where the
        expert terminates, a fifth of the distance is between the two sides' last states.
        """
        missing = np.full((self.horizon, len(self.mean)), np.nan, np.float32)
        pairs = list(zip(episodes, terminated, strict=True))
        if not self.ends_early:
            episodes = [np.vstack([s, missing[len(s) :]]) if ended else s for s, ended in pairs]
        distance = wasserstein(np.concatenate(episodes), self.states)
        if self.ends_early and len(self.endings):
            endings = np.array([states[-1] if ended else missing[0] for states, ended in pairs])
            distance += _ENDINGS_SHARE * (wasserstein(endings, self.endings) - distance)
        return distance

    def own_distance(self) -> float | None:
        """Between the first and the second half of the demonstrations."""
        return wasserstein(*np.array_split(self.states, 2)) if len(self.states) > 1 else None

    def save(self, path: Path, policy_states: np.ndarray | None = None) -> None:
        arrays: dict[str, Any] = asdict(self)
        if policy_states is not None:
            arrays["policy_states"] = policy_states[_evenly(len(policy_states), POINTS)]
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Reference":
        with np.load(path) as file:
            arrays = (file[name] for name in ("mean", "deviation", "states", "endings"))
            mean, deviation, states, endings = arrays
            return cls(
                mean, deviation, states, endings, bool(file["ends_early"]), int(file["horizon"])
            )


def wasserstein(first: np.ndarray, second: np.ndarray) -> float:
    """The mean cost of the best pairing of two sets of rows, each resampled evenly to one size.

    A pair costs the root mean square of its differences, up to FAR. A missing state is all NaN.
    """
    count = min(POINTS, np.lcm(len(first), len(second)))
    first, second = (rows[_spread(len(rows), count)] for rows in (first, second))
    costs = np.fmin(scipy.spatial.distance.cdist(first, second) / np.sqrt(first.shape[1]), FAR)
    return float(costs[scipy.optimize.linear_sum_assignment(costs)].mean())


def _evenly(size: int, most: int) -> np.ndarray:
    return _spread(size, min(size, most))


def _spread(size: int, count: int) -> np.ndarray:
    """One row of each of `count` equal parts. A fixed stride could fall in step with a gait."""
    offsets = np.random.default_rng(0).random(count) if size > count else 0
    return ((np.arange(count) + offsets) * size // count).astype(int)


def _names(codec: ObservationCodec) -> list[str]:
    cells = [
        f"{key or 'image'}[channel {channel}, cell {row},{column}]"
        for key, shape in codec.image_shapes.items()
        for channel, row, column in np.ndindex(shape[0], _IMAGE_CELLS, _IMAGE_CELLS)
    ]
    return codec.names() + cells


def _values(codec: ObservationCodec, observations: Observations) -> np.ndarray:
    """(N, F): the observation vector, and the mean of each image's cells on a coarse grid."""
    parts = [codec.vector(observations)]
    for image in codec.images(observations).values():
        for axis in (2, 3):
            cells = np.array_split(image, _IMAGE_CELLS, axis)
            image = np.stack([cell.mean(axis, np.float32) for cell in cells], axis)
        parts.append(image.reshape(len(image), -1))
    return np.concatenate(parts, axis=1)
