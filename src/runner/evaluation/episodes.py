"""Whole episodes of a policy, as the numbers that it is judged by."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy  # which loads its slow parts when they are first used

from runner.envs.pool import Step, stack, take
from runner.envs.spaces import ObservationCodec
from runner.evaluation.distance import Reference

_KEPT_RAW = 64  # observations, which may be large, before they become features


@dataclass
class Episode:
    total: float = 0.0  # the return; NaN if a reward was None or NaN
    rewarded: bool = False  # whether a reward was anything but zero
    length: int = 0
    terminated: bool = False
    ended: bool = False  # terminated or truncated, and not cut off by us
    success: float = math.nan  # the last that the environment reported
    states: list[np.ndarray] = field(default_factory=list)  # (T, F) parts, up to the horizon


class Tape:
    """It follows one episode, step by step."""

    def __init__(self, codec: ObservationCodec, reference: Reference | None) -> None:
        self._codec, self._reference = codec, reference
        self.episode, self._seen = Episode(), list[Any]()

    def add(self, step: Step, row: int) -> None:
        episode, reward, success = self.episode, step.rewards.item(row), step.successes.item(row)
        if self._reference and episode.length < self._reference.horizon:
            self._seen.append(take(step.observations, row))
        episode.total, episode.length = episode.total + reward, episode.length + 1
        episode.rewarded |= reward != 0
        episode.terminated, episode.ended = step.terminated.item(row), step.ended.item(row)
        episode.success = episode.success if math.isnan(success) else success
        if len(self._seen) == _KEPT_RAW:
            self.so_far()

    def so_far(self) -> Episode:
        if self._reference and self._seen:
            self.episode.states.append(self._reference.features(self._codec, stack(self._seen)))
            self._seen = []
        return self.episode


class Episodes(list[Episode]):
    @classmethod
    def of(
        cls,
        steps: Iterable[tuple[Step, dict[int, int]]],
        count: int,
        codec: ObservationCodec,
        reference: Reference | None,
    ) -> "Episodes":
        """`steps` are those of `rollouts.play`."""
        tapes = [Tape(codec, reference) for _ in range(count)]
        for step, numbers in steps:
            for row, number in numbers.items():
                tapes[number].add(step, row)
        return cls(tape.so_far() for tape in tapes)

    def column(self, name: str) -> np.ndarray:
        return np.array([getattr(episode, name) for episode in self])

    @property
    def states(self) -> list[np.ndarray]:
        return [np.concatenate(episode.states) for episode in self if episode.states]

    @property
    def success_rate(self) -> float | None:
        flags = self.column("success")
        return None if np.isnan(flags).all() else float((flags == 1).mean())

    def distance(self, reference: Reference, reads_flags: bool) -> float:
        """Where the expert goes on, an episode that ends in success still lacks no state."""
        terminated = self.column("terminated") & (self.column("length") <= reference.horizon)
        if reads_flags and not reference.ends_early:
            terminated &= self.column("success") != 1
        return reference.distance(self.states, terminated)

    def state_dict(self) -> list[dict[str, Any]]:
        return [vars(episode) for episode in self]

    @classmethod
    def restored(cls, state: Iterable[dict[str, Any]]) -> "Episodes":
        episodes = (Episode(**each) for each in state)
        return cls(replace(each, states=list(map(np.asarray, each.states))) for each in episodes)


def success_interval(rate: float | None, episodes: int) -> tuple[float, float] | None:
    """Wilson's 95% interval."""
    if rate is None:
        return None
    test = scipy.stats.binomtest(round(rate * episodes), episodes)
    low, high = test.proportion_ci(method="wilson")
    return float(low), float(high)
