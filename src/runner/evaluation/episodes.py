"""Whole episodes of a policy, as the numbers that it is judged by."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from runner.envs.pool import Step
from runner.envs.spaces import ObservationCodec
from runner.evaluation.distance import Reference


@dataclass(frozen=True)
class Episodes:
    """Each array has one entry an episode."""

    returns: np.ndarray  # NaN where a reward was None or NaN
    rewarded: np.ndarray  # whether a reward was anything but zero
    lengths: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated, and not cut off by us
    successes: np.ndarray  # the last that the environment reported, or NaN
    states: list[np.ndarray]  # (T, F) each, up to the reference's horizon

    @property
    def success_rate(self) -> float | None:
        return None if np.isnan(self.successes).all() else float((self.successes == 1).mean())

    def distance(self, reference: Reference) -> float:
        return reference.distance(
            self.states, self.terminated & (self.lengths <= reference.horizon)
        )


def episodes_of(
    steps: Iterable[tuple[int, Step, np.ndarray]],
    count: int,
    codec: ObservationCodec,
    reference: Reference | None,
) -> Episodes:
    """`steps` are those of `rollouts.play`."""
    columns, states, features = [], [], []
    for time, step, numbers in steps:
        columns.append((numbers, step.rewards, step.terminated, step.ended, step.successes))
        if reference and time < reference.horizon:
            states.append((numbers, reference.features(codec, step.observations)))
    numbers, *others = map(np.concatenate, zip(*columns, strict=True))
    rewards, terminated, ended, successes = (_split(each, numbers, count) for each in others)
    if states:
        numbers, rows = map(np.concatenate, zip(*states, strict=True))
        features = _split(rows, numbers, count)
    return Episodes(
        np.array([each.cumsum()[-1] for each in rewards]),
        np.array([each.any() for each in rewards]),
        np.array([len(each) for each in rewards]),
        np.array([each[-1] for each in terminated]),
        np.array([each[-1] for each in ended]),
        np.array([np.append(np.nan, each[~np.isnan(each)])[-1] for each in successes]),
        features,
    )


def success_interval(rate: float | None, episodes: int) -> tuple[float, float] | None:
    """Wilson's 95% interval."""
    if rate is None:
        return None
    low, high = stats.binomtest(round(rate * episodes), episodes).proportion_ci(method="wilson")
    return float(low), float(high)


def _split(rows: np.ndarray, numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """Each episode's rows, in order. Those with the number −1 belong to none."""
    order = np.argsort(numbers, kind="stable")
    return np.split(rows[order], np.searchsorted(numbers[order], np.arange(count)))[1:]
