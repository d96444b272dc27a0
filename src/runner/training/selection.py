"""policy.select=closest: of the policies that training passes through, keep the most expert-like.

The measure is the distance to the demonstrations. The episodes' rewards are never read.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from runner.config.schema import PolicyConfig
from runner.envs.episodic import Stream
from runner.learners.base import Learner
from runner.training.distance import Reference
from runner.training.episodes import Player

_FINALISTS = 3
_FINAL_FACTOR = 2  # a finalist plays this many times a candidate's episodes, on other seeds
_LEAST_STEPS, _SHARE_OF_RUN = 4000, 1 / 20  # what a candidate plays by default
# The cloned start stays unless the winner is closer by this share. Unless it is this many times as
# far as the winner already, the two play again, on seeds that the winner was not chosen on.
_MARGIN, _HOPELESS, _LEAST_REMATCH = 0.05, 1.5, 20


class Candidate(NamedTuple):
    step: int
    weights: dict[str, Tensor]  # the learner's `final_weights`
    distance: float = 0.0


def episodes_for(config: PolicyConfig, total_steps: int, episode_length: float) -> int:
    steps = max(_LEAST_STEPS, _SHARE_OF_RUN * total_steps)
    return config.episodes or int(np.clip(min(steps, total_steps) / episode_length, 4, 20))


def most_episodes(episodes: int) -> int:
    """That one policy plays at a time, if a candidate plays `episodes`."""
    return max(_LEAST_REMATCH, _FINAL_FACTOR * episodes)


class Selector:
    """Every candidate plays the same seeds, so that the luck of a start favours none."""

    def __init__(
        self,
        learner: Learner,
        player: Player,
        reference: Reference,
        episodes: int,
        each_step: Callable[[], None],
    ) -> None:
        self._learner, self._player, self._reference = learner, player, reference
        self._episodes, self._each_step = episodes, each_step
        self._best: list[Candidate] = []
        self._cloned: Candidate | None = None
        self.considered_at = -1
        self.steps = 0  # taken in the environment

    def consider(self) -> None:
        """Try the policy as it would be saved now."""
        candidate = Candidate(self._learner.steps, self._learner.final_weights())
        if candidate.step == self.considered_at:
            return
        distance, steps = self._measure(candidate, self._episodes, 0)
        self.considered_at, self.steps = candidate.step, self.steps + steps
        candidate = candidate._replace(distance=distance)
        if candidate.step == 0 and self._learner.starts_cloned:
            self._cloned = candidate
        else:
            self._best = sorted([*self._best, candidate], key=_closest_then_latest)[:_FINALISTS]

    def choose(self) -> tuple[Candidate, int]:
        """The policy to save, and the steps that selection took in all."""
        finalists, total, cloned = [], self.steps, self._cloned
        for candidate in self._best:
            distance, steps = self._measure(candidate, _FINAL_FACTOR * self._episodes, 1)
            pooled = (candidate.distance + _FINAL_FACTOR * distance) / (1 + _FINAL_FACTOR)
            finalists.append(candidate._replace(distance=pooled))
            total += steps
        if cloned and not finalists:
            return cloned, total
        winner = min(finalists, key=_closest_then_latest)
        if cloned is None or cloned.distance > _HOPELESS * winner.distance:
            return winner, total
        rematch = (self._measure(c, most_episodes(self._episodes), 2) for c in (winner, cloned))
        (new, new_steps), (old, old_steps) = rematch
        return winner if new < (1 - _MARGIN) * old else cloned, total + new_steps + old_steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": [candidate._asdict() for candidate in self._best],
            "cloned": self._cloned and self._cloned._asdict(),
            "considered_at": self.considered_at,
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = [Candidate(**candidate) for candidate in state["best"]]
        self._cloned = state["cloned"] and Candidate(**state["cloned"])
        self.considered_at, self.steps = state["considered_at"], state["steps"]

    def _measure(self, candidate: Candidate, episodes: int, stage: int) -> tuple[float, int]:
        path, horizon = (Stream.SELECTION, stage), self._reference.horizon
        with self._learner.playing(candidate.weights) as actor:
            played = self._player.play(
                actor, episodes, horizon, path, candidate.step, self._each_step
            )
        return played.distance(self._reference), int(played.lengths.sum())


def _closest_then_latest(candidate: Candidate) -> tuple[float, int]:
    return candidate.distance, -candidate.step
