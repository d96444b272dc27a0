"""What the observations show about whether one row runs on into the next."""

from typing import Any

import numpy as np

from runner.demos.interpret.fields import Field, parts_of

_ROWS, _COLUMNS = 2000, 256  # a sample that is enough to judge by


class Continuity:
    """Each row's observation beside its successor: the next observation, or else the next row."""

    def __init__(self, fields: dict[str, Field], marked: np.ndarray) -> None:
        """The steps around the `marked` rows are not taken for ordinary ones."""
        now, then = (parts_of(fields, name) for name in ("observations", "next_observations"))
        self.recorded, self._marked = bool(then), marked
        self.now = [field.values.reshape(len(field), -1) for field in now.values()]
        self.then = [then[key].values.reshape(len(now[key]), -1) for key in now if then]
        self.then = self.then or [values[1:] for values in self.now]

    def jumps(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether the recorded next observation is not that of the following row."""
        return differ([v[:-1] for v in self.then], rows, [v[1:] for v in self.now], rows)

    def chance(self) -> float:
        """How likely two observations are to be equal by coincidence."""
        rows = _thinned(self.now, sample(len(self.now[0])))
        counts = np.unique(rows, axis=0, return_counts=True)[1]
        return 0 if (rows % 1).any() else counts.max() / len(rows)

    def motion(self, rows: np.ndarray) -> str:
        """Whether the states change `smooth`ly after `rows`, or `leap` as at a reset."""
        low, high = np.quantile([*self._sizes(rows[sample(len(rows))], 1)] or np.nan, (0.25, 0.75))
        return "leap" if low > 1.6 else "smooth" if high < 1.4 else "unknown"

    def restarts(self) -> bool:
        """Whether the states ever leap back to where they began."""
        step, home = (self._sizes(np.arange(10_000), origin) for origin in (1, 0))
        return bool(((step > 3) & (home < step / 2)).any())

    def _sizes(self, rows: np.ndarray, origin: int) -> np.ndarray:
        """How far each successor is from its row, or with `origin` 0 from the first row.

        The unit is the change on the step before, or on a large ordinary step if that is more.
        There are no sizes if the states move too fast to tell a step from a reset.
        """
        usual, rows = sample(len(self.then[0])), rows[rows < len(self.then[0])]
        usual = usual[~np.isin(usual, np.add.outer(self._marked, (-1, 0, 1)))]
        if len(usual) < 8 or not (spread := _thinned(self.now, usual).std(axis=0)).any():
            return np.empty(0)
        weights = 1 / np.where(spread > 0, spread, np.inf) / np.count_nonzero(spread)
        pairs = (usual, usual), (rows - 1, rows - 1), (rows * origin, rows)
        changes = (np.abs(_thinned(self.then, b) - _thinned(self.now, a)) for a, b in pairs)
        ordinary, before, asked = (change @ weights for change in changes)
        large = np.maximum(np.quantile(ordinary, 0.9), before * (rows > 0))
        return asked / (large + 1e-9) if np.median(ordinary) < 0.6 else np.empty(0)


def differ(ones: list[np.ndarray], at: Any, others: list[np.ndarray], to: Any) -> np.ndarray:
    """Row by row, whether any part of two observations differs."""
    return np.any([(a[at] != b[to]).any(axis=1) for a, b in zip(ones, others, strict=True)], 0)


def sample(count: int) -> np.ndarray:
    """Row numbers in order. They are drawn at random, so as not to fall in step with episodes."""
    rng = np.random.default_rng(0)
    return np.arange(count) if count <= _ROWS else np.unique(rng.integers(count, size=_ROWS))


def _thinned(parts: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.hstack([v[:, :: v.shape[1] // _COLUMNS + 1][rows] for v in parts], dtype=np.float32)
