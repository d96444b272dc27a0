"""What the observations show about whether one row runs on into the next."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from runner.demos.evidence.environment import Environment
from runner.demos.evidence.models import Reach, features_of, sample
from runner.demos.interpret.fields import Field, parts_of

Verdict = Literal["runs on", "leaps"] | None

_ORDINARY, _LEAP = 1.3, 2.0  # sizes of a step, as Reach gives them


class Motion:
    """Each row's observation beside its successor: the next observation, or else the next row."""

    def __init__(
        self,
        fields: dict[str, Field],
        marked: np.ndarray,
        env: Environment,
        steps: int = 0,
        weigh: bool = True,
    ) -> None:
        """The steps from the `marked` rows, of `steps` in all, are not taken for ordinary ones.
        Without `weigh`, nothing is made of a step's size."""
        self._weigh = weigh
        now, then = (parts_of(fields, name) for name in ("observations", "next_observations"))
        self.recorded, self._marked, self._count = bool(then), marked, steps
        self.now = [field.values.reshape(len(field), -1) for field in now.values()]
        self.then = [then[key].values.reshape(len(now[key]), -1) for key in now if then]
        self.then = self.then or [values[1:] for values in self.now]
        self._probe = env.steps_like(dict(zip(now, self.now, strict=True)))

    @cached_property
    def jumps(self) -> np.ndarray:
        """For each row, whether its recorded next observation is not that of the following row."""
        if not self.recorded:
            return np.zeros(self._count, bool)
        then, later = [v[:-1] for v in self.then], [v[1:] for v in self.now]
        size = 1 + 2**22 // sum(v.shape[1] for v in later)  # rows at a time, to spare memory
        pieces = (slice(first, first + size) for first in range(0, len(later[0]), size))
        return np.concatenate([*(differ(then, rows, later, rows) for rows in pieces), [False]])

    @cached_property
    def features(self) -> Any:
        """None if the states are few and whole numbers, so that nothing is near or far."""
        rows = np.linspace(0, len(self.now[0]) - 1, 50, dtype=int)
        return features_of([part[rows] for part in self.now])

    def verdict(self, rows: np.ndarray) -> Verdict:
        """Half of the steps from `rows` must show it, and hardly any the opposite."""
        size, _, reset = self._sizes(sample(rows))
        smooth, leaps = (size < _ORDINARY) & (reset > _LEAP), size > _LEAP
        if smooth.any() and smooth.mean() >= 0.5 and leaps.mean() <= 0.1:
            return "runs on"
        return "leaps" if leaps.any() and leaps.mean() >= 0.5 and smooth.mean() <= 0.1 else None

    def restarts(self, rows: np.ndarray) -> np.ndarray:
        """Which steps leap back to where the file began, or further than a random step can go."""
        size, far, _ = self._sizes(rows)
        return (size > _LEAP) & far

    def would_show_a_reset(self, row: int) -> bool:
        return bool(self._sizes(np.array([row]))[2].max() > _LEAP)

    def stands_still(self, rows: np.ndarray) -> bool:
        """Whether what follows these rows is mostly zeros or the same again, as padding is."""
        rows = np.minimum(rows[-100:] + 1, len(self.now[0]) - 1)
        still = ~differ(self.now, rows, self.now, rows - 1)
        return bool(np.mean(still | ~np.any([v[rows].any(axis=1) for v in self.now], 0)) > 0.6)

    def share_of_moves(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """For each stretch of rows, on how many of its steps the state changes."""
        probes = [frames + (lengths - 1) * n // 32 for n in range(32)]
        sides = [(self.now, self.now, 1)]
        sides += [(self.then, self.then, 1), (self.now, self.then, 0)] * self.recorded
        moved = [[differ(a, rows, b, rows + by) for rows in probes] for a, b, by in sides]
        return np.mean(moved, axis=1).min(axis=0)

    def chance(self) -> float:
        """How likely two observations are to be equal by coincidence."""
        rows = np.hstack([part[sample(range(len(part)))] for part in self.now])
        return np.unique(rows, axis=0, return_counts=True)[1].max() / len(rows)

    def _sizes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each step and of a reset in its place, and between them whether it goes far.

        A step among large ones counts as smaller. What cannot be judged is NaN.
        """
        count = len(self.then[0])
        if not len(rows) or self._reach is None:
            return np.full(len(rows), np.nan), np.zeros(len(rows), bool), np.full(len(rows), np.nan)
        now, then = self._steps(np.minimum(rows, count - 1))
        around = [self._reach(*self._steps(np.clip(rows + by, 0, count - 1))) for by in (-1, 1)]
        unit, start = np.maximum(np.minimum(*around), 1), self._steps(rows[:1] * 0)[0]
        unit[rows >= count] = np.nan
        moved = np.abs(then - now)
        far = (np.abs(then - start) < moved / 2).mean(axis=1) > 0.5
        if self._probe:
            longest = np.abs(np.subtract(*map(self.features, self._probe))).max(axis=0)
            far |= (moved > 2 * longest).any(axis=1)
        return self._reach(now, then) / unit, far, self._reach(now, start) / unit

    @cached_property
    def _reach(self) -> Reach | None:
        """From the file's own steps, and from the probe's where those are too few."""
        if not (self._weigh and self.features and len(self.then[0])):
            return None
        rows = sample(range(len(self.then[0])))
        now, then = self._steps(rows[~np.isin(rows, self._marked)])
        if self._probe and len(now) < Reach.rows_needed(now.shape[1]):
            pairs = zip((now, then), self._probe, strict=True)
            now, then = (np.r_[a, self.features(b)] for a, b in pairs)
        return Reach(now, then) if len(now) >= 8 else None

    def _steps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.features(self.now, rows), self.features(self.then, rows)


def differ(ones: list[np.ndarray], at: Any, others: list[np.ndarray], to: Any) -> np.ndarray:
    """Row by row, whether any part of two observations differs, in the lesser of their types."""
    pairs = [(a[at], b[to], min(a.dtype, b.dtype)) for a, b in zip(ones, others, strict=True)]
    found = (a.astype(kind, copy=False) != b.astype(kind, copy=False) for a, b, kind in pairs)
    return np.any([each.any(axis=1) for each in found], axis=0)
