"""The estimates of Agarwal et al. (2021), with 95% percentile bootstrap intervals.

A stratum is one environment's results, one a seed. The bootstrap redraws the seeds of each
stratum, never the strata. Each estimate seeds its own generator, so that it repeats whatever
else the report holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESAMPLES = 10_000
BAND_RESAMPLES = 1_000


@dataclass(frozen=True)
class Estimate:
    """The interval is None if a stratum has one seed, from which no spread can be told."""

    value: float
    low: float | None = None
    high: float | None = None


def iqm(values: ArrayLike) -> Floats:
    """The mean along the last axis, less its ⌊n/4⌋ lowest and ⌊n/4⌋ highest values."""
    # This is SciPy's trim_mean(values, 0.25), which took a quarter of a large report's time.
    ordered = np.sort(values, axis=-1)
    n = ordered.shape[-1]
    return ordered[..., n // 4 : n - n // 4].mean(axis=-1)


def estimate_iqm(strata: Sequence[Sequence[float]]) -> Estimate:
    """The IQM of all strata's results together."""
    value = float(iqm(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    draws = [rng.choice(np.sort(stratum), (RESAMPLES, len(stratum))) for stratum in strata]
    return _with_interval(value, iqm(np.hstack(draws)))


def estimate_improvement(xs: Sequence[Sequence[float]], ys: Sequence[Sequence[float]]) -> Estimate:
    """P(X > Y) = mean over strata of 1/(nm) Σᵢ Σⱼ S(xᵢ, yⱼ), with S = 1, ½, 0 for >, =, <."""
    values, draws = [], []
    for index, (x, y) in enumerate(zip(xs, ys, strict=True)):
        wins = (np.sign(np.subtract.outer(np.sort(x), np.sort(y))) + 1) / 2  # (n, m)
        values.append(wins.mean())
        # A resample only changes how often each seed counts: (R, n) @ (n, m) * (R, m).
        of_x, of_y = _shares(len(x), 2 * index), _shares(len(y), 2 * index + 1)
        draws.append((of_x @ wins * of_y).sum(axis=1))
    value = float(np.mean(values))
    if min(map(len, [*xs, *ys])) < 2:
        return Estimate(value)
    return _with_interval(value, np.mean(draws, axis=0).clip(0, 1))


def estimate_band(curves: Floats) -> list[Estimate]:
    """The IQM at each point of `curves`, (seeds, points). Whole curves are redrawn."""
    seeds = len(curves)
    if seeds < 2:
        return [Estimate(float(value)) for value in curves[0]]
    picks = np.random.default_rng(0).integers(seeds, size=(BAND_RESAMPLES, seeds))
    return [_with_interval(float(iqm(point)), iqm(point[picks])) for point in curves.T]


@lru_cache(maxsize=64)
def _shares(seeds: int, stream: int) -> Floats:
    """The share of each resample that each seed makes up, (RESAMPLES, seeds)."""
    rng = np.random.default_rng(stream)
    return rng.multinomial(seeds, np.full(seeds, 1 / seeds), size=RESAMPLES) / seeds


def _with_interval(value: float, draws: Floats) -> Estimate:
    low, high = np.percentile(draws, (2.5, 97.5))
    return Estimate(value, float(low), float(high))
