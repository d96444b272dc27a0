"""Linear models of a step: what an action does, and how far a state can get from the one before."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runner.envs.spaces import ActionCodec

Rows = Sequence[np.ndarray]  # the parts of some observations, each with one row a step
Features = Callable[..., np.ndarray]  # (N, F) from Rows, and optionally which of their rows

_MOST_ROWS = 2000  # that a model is fitted to or judged on
_MOST_FEATURES, _LEAST_PIXELS, _MOST_PIXELS, _PROJECTIONS = 48, 100, 1024, 16
_ROWS_A_FEATURE = 10  # that a regression needs, lest it fit the noise
_MOST_SURPRISE = 10  # for one feature, such as a contact that switches on


def sample(rows: np.ndarray | range) -> np.ndarray:
    """Some of them, in order. They are drawn at random, so as not to fall in step with episodes."""
    if len(rows) <= _MOST_ROWS:
        return np.array(rows, int)
    chosen = np.unique(np.random.default_rng(0).integers(len(rows), size=_MOST_ROWS))
    return np.array([rows[i] for i in chosen])


def features_of(examples: Rows) -> Features | None:
    """What can change gradually in such observations: their fractions, or else an image."""
    widths = [part[0].size for part in examples]

    def flat(rows: Rows, chosen: Any = ...) -> np.ndarray:
        parts = [part.reshape(len(part), n) for part, n in zip(rows, widths, strict=True)]
        return np.hstack([part[:, :: 1 + part.shape[1] // _MOST_PIXELS][chosen] for part in parts])

    values = flat(examples)
    if len(columns := np.flatnonzero((values % 1).any(axis=0))):
        columns = columns[:: 1 + len(columns) // _MOST_FEATURES]
        return lambda *rows: flat(*rows)[:, columns].astype(float)
    if values.shape[1] < _LEAST_PIXELS:
        return None
    projection = np.random.default_rng(0).normal(size=(values.shape[1], _PROJECTIONS))
    return lambda *rows: flat(*rows) @ projection


class Regression:
    """Least squares, with a slight ridge against features that repeat one another."""

    def __init__(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
        spread[spread < 1e-9] = np.inf
        x = (inputs - centre) / spread
        gram = x.T @ x + 1e-4 * len(x) * np.eye(x.shape[1])
        self.weights = np.linalg.solve(gram, x.T @ targets) / spread[:, None]
        self._bias = targets.mean(axis=0) - centre @ self.weights
        self.residuals = targets - self(inputs)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self._bias


class Reach:
    """How surprising a successor is, where 1 is as far as ordinary steps go.

    A step's size is what a regression of s′ − s on s leaves over, in each feature's usual error.
    """

    def __init__(self, now: np.ndarray, then: np.ndarray) -> None:
        """From (N, F) ordinary steps. The largest are left out, since resets may be among them."""
        self._used = np.s_[: now.shape[1] * (len(now) >= self.rows_needed(now.shape[1]))]
        kept, self._unit = np.ones(len(now), bool), 1.0
        for _ in range(2):
            self._model = Regression(now[kept, self._used], (then - now)[kept])
            errors = np.abs(then - now - self._model(now[:, self._used]))
            self._usual = np.quantile(errors, 0.9, axis=0) + 0.003 * now.std(axis=0) + 1e-12
            sizes = self(now, then)
            kept = sizes <= np.quantile(sizes, 0.85)
        self._unit = max(sizes[kept].max(), 1)

    @staticmethod
    def rows_needed(features: int) -> int:
        return _ROWS_A_FEATURE * (features + 1)

    def __call__(self, now: np.ndarray, then: np.ndarray) -> np.ndarray:
        errors = np.abs(then - now - self._model(now[:, self._used])) / self._usual
        return np.minimum(errors, _MOST_SURPRISE).mean(axis=1) / self._unit


class Effects:
    """s′ − s ≈ s A + a W + b, fitted to random actions, which makes W what an action causes."""

    def __init__(
        self, now: np.ndarray, then: np.ndarray, taken: np.ndarray, actions: ActionCodec
    ) -> None:
        self._actions, taken = actions, actions.vector(taken)
        # Crashes and contacts would swamp the rest, so the tenth that fits worst is left out.
        errors = np.abs(Regression(np.c_[now, taken], then - now).residuals)
        sizes = (errors / (errors.mean(axis=0) + 1e-12)).mean(axis=1)
        kept = sizes <= np.quantile(sizes, 0.9)
        now, then, taken, before = (v[kept] for v in (now, then, taken, np.roll(taken, 1, 0)))
        self._model, self._idle = Regression(np.c_[now, taken], then - now), taken.mean(axis=0)
        self._floor = 1e-3 * (then - now).std(axis=0) + 1e-12
        alone, acted, lagged = (
            Regression(np.hstack(inputs), then - now).residuals.var(axis=0)
            for inputs in ([now], [now, taken], [now, taken, before])
        )
        clearly = 0.9 - 2 * actions.size / len(now)  # of the variance, beyond what chance explains
        self._driven, self._lags = acted < clearly * alone, (lagged < (clearly - 0.1) * acted).any()
        self._weights = self._model.weights[now.shape[1] :, self._driven]

    def misfit(self, now: np.ndarray, then: np.ndarray, actions: np.ndarray | None) -> float:
        """Minus the log-likelihood of a step, but for a constant. None stands for no action."""
        idle = np.tile(self._idle, (len(now), 1))
        taken = idle if actions is None else self._actions.vector(actions)
        errors = np.abs(then - now - self._model(np.c_[now, taken]))
        return float(np.log(errors.mean(axis=0) + self._floor).sum())

    def shift(self, now: np.ndarray, then: np.ndarray, actions: Sequence[np.ndarray]) -> int:
        """Which of the earlier (−1), own (0) and later (1) actions explain these steps.

        A is fitted again, since an expert goes where random actions do not. A neighbour must lead
        by 3% beyond four standard errors, and by half of what the other one trails, since smooth
        actions fit in between rows. Where actions take effect late, the earlier one may well lead.
        """
        if not self._driven.any() or len(now) < Reach.rows_needed(now.shape[1]) / 2:
            return 0
        change = (then - now)[:, self._driven]
        earlier, own, later = (
            np.abs(Regression(now, change - self._actions.vector(a) @ self._weights).residuals)
            for a in actions
        )
        leads = {}
        for by, other in ((1, later), (-1, earlier)):
            usual = (own + other).mean(axis=0) / 2 + self._floor[self._driven]
            leads[by] = ((own - other) / usual).mean(axis=1)
        for by in (1,) if self._lags else (1, -1):
            lead, doubt = leads[by].mean(), 4 * leads[by].std() / np.sqrt(len(now))
            if lead - doubt > 0.03 and lead > -leads[-by].mean() / 2:
                return by
        return 0
