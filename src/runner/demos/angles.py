"""Which of the observed numbers are angles that wrap around, as the demonstrations show it."""

import math
from collections.abc import Iterator

import numpy as np

from runner.demos.demonstrations import Demonstrations
from runner.envs.spaces import Angle, ObservationCodec, parts_by_key

_PERIODS = 2 * math.pi, 360.0
# In periods. An angle spans at most one, and its steps are either short or almost a whole one.
_WIDEST, _WRAP, _SHORT = 1.001, 0.9, 0.25


def wrapping_angles(demos: Demonstrations, codec: ObservationCodec) -> tuple[Angle, ...]:
    """To a network, the two sides of such a jump would be as far apart as any states can be."""
    now, before = demos.locate("observations", np.flatnonzero(demos.has_next))
    then, after = demos.locate("next_observations", np.flatnonzero(demos.has_next))
    found = []
    for key, part in codec.vectors.items():
        if np.dtype(part.space.dtype).kind == "f" and len(before):
            first, second = (parts_by_key(frames)[key] for frames in (now, then))
            for place in range(part.flatten.size):
                old = first.reshape(len(first), -1)[before, place]
                new = second.reshape(len(second), -1)[after, place]
                found += [Angle(key, place, period) for period in _periods(old, new)]
    return tuple(found)


def _periods(old: np.ndarray, new: np.ndarray) -> Iterator[float]:
    span, steps = np.ptp([old, new]), np.abs(new - old)
    for period in _PERIODS:
        wraps = span <= _WIDEST * period and steps.max() >= _WRAP * period
        if wraps and np.minimum(steps, period - steps).max() <= _SHORT * period:
            yield period
