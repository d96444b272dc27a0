"""What the observations show about whether one row runs on into the next."""

from typing import Literal

import numpy as np

from runner.demos.interpret.fields import Field, parts_of

_ROWS, _COLUMNS = 2000, 256  # a sample that is enough to judge by

Motion = Literal["smooth", "leap", "unknown"]


class Continuity:
    """Each row's observation beside its successor: the next observation, or else the next row."""

    def __init__(self, fields: dict[str, Field], count: int) -> None:
        """`count` is the number of rows. Observations that do not line up with it show nothing."""
        now, then = (parts_of(fields, name) for name in ("observations", "next_observations"))
        rows = [f.values.reshape(len(f), -1) for f in now.values() if 0 <= len(f) - count <= 1]
        self.recorded = bool(then)
        self.now = rows if then else [values[:-1] for values in rows]
        self.then = [then[key].values.reshape(count, -1) for key in now if then]
        self.then = self.then or [values[1:] for values in rows]

    def jumps(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether the recorded next observation is not that of the following row."""
        pairs = zip(self.now, self.then, strict=True)
        return np.any([(then[:-1][rows] != now[1:][rows]).any(axis=1) for now, then in pairs], 0)

    def still(self, rows: np.ndarray) -> np.ndarray:
        """Whether the successor is the observation over again, or all zeros as padding is."""
        pairs = [(now[rows], then[rows]) for now, then in zip(self.now, self.then, strict=True)]
        return np.all([(now == then).all(axis=1) | ~then.any(axis=1) for now, then in pairs], 0)

    def chance(self) -> float:
        """How likely two observations are to be equal by coincidence."""
        rows = np.hstack([v[sample(len(v))[:, None], _columns(v)] for v in self.now])
        counts = np.unique(rows, axis=0, return_counts=True)[1]
        return 0 if (rows % 1).any() else counts.max() / len(rows)

    def motion(self, rows: np.ndarray, marked: np.ndarray) -> Motion:
        """Whether the states change after `rows` as on an ordinary step, or as on a reset."""
        sizes = self.sizes(rows[sample(len(rows))], marked)
        if sizes.size and np.quantile(sizes, 0.2) > 1.5:
            return "leap"
        return "smooth" if sizes.size and np.quantile(sizes, 0.8) <= 1.2 else "unknown"

    def sizes(self, rows: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """The change after each row, where 1 is a large step among those far from `marked` rows.

        It is empty if the states move too fast to tell a step from a reset.
        """
        usual = sample(len(self.now[0]) if self.now else 0)
        usual = usual[~np.isin(usual, np.add.outer(marked, (-1, 0, 1)))]
        if len(usual) < 20:
            return np.empty(0)
        rows = np.r_[usual, rows[(rows >= 0) & (rows < len(self.now[0]))]][:, None]
        now, then = (
            np.hstack([values[rows, _columns(values)] for values in parts]).astype(np.float32)
            for parts in (self.now, self.then)
        )
        spread = now[: len(usual)].std(axis=0)
        change = np.abs(then - now)[:, spread > 0] / spread[spread > 0]
        ordinary, asked = np.split(change.sum(axis=1) / max(1, change.shape[1]), [len(usual)])
        large = np.quantile(ordinary, 0.9)
        return asked / large if large > 0 and ordinary.mean() < 0.5 else np.empty(0)


def sample(count: int) -> np.ndarray:
    """Row numbers in order. They are drawn at random, so as not to fall in step with episodes."""
    rng = np.random.default_rng(0)
    return np.arange(count) if count <= _ROWS else np.unique(rng.integers(count, size=_ROWS))


def _columns(values: np.ndarray) -> np.ndarray:
    return np.arange(0, values.shape[1], values.shape[1] // _COLUMNS + 1)
