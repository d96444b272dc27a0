"""Of the policies that training passes through, keep the most expert-like, or the best by return.

The former goes by the distance to the demonstrations, and never reads the episodes' rewards.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from runner.config.schema import PolicyConfig
from runner.envs.episodic import Stream
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.learners.base import Learner
from runner.training.episodes import Player

_FINALISTS = 3
_FINAL_FACTOR = 2  # a finalist plays this many times a candidate's episodes, on other seeds
_LEAST_STEPS, _SHARE_OF_RUN = 4000, 1 / 20  # what a candidate plays by default
# The start stays unless the winner is closer by this share, or has a higher return. Unless it is
# this many times as far already, the two play again, on seeds that the winner was not chosen on.
_MARGIN, _HOPELESS, _REMATCH = 0.05, 1.5, 20
_STORED_NAMES = "step", "weights", "distance"  # of a candidate's fields, in a checkpoint
_UNLIMITED_STEPS = 1000  # that count towards a return, of an episode with no step limit


class Candidate(NamedTuple):
    step: int
    weights: dict[str, Tensor]  # the learner's `final_weights`
    cost: float = 0.0  # the distance, or minus the return


def episodes_for(config: PolicyConfig, total_steps: int, episode_length: float) -> int:
    steps = max(_LEAST_STEPS, _SHARE_OF_RUN * total_steps)
    return config.episodes or int(np.clip(min(steps, total_steps) / episode_length, 4, 20))


def most_episodes(episodes: int) -> int:
    """That one policy plays at a time, if a candidate plays `episodes`."""
    return max(_FINAL_FACTOR * episodes, min(_REMATCH, 5 * episodes))


class Selector:
    """Every candidate plays the same seeds, so that the luck of a start favours none."""

    def __init__(
        self,
        learner: Learner,
        player: Player,
        by_return: bool,
        episodes: int,
        each_step: Callable[[], None],
    ) -> None:
        self._learner, self._player, self._by_return = learner, player, by_return
        self._episodes, self._each_step = episodes, each_step
        self._best: list[Candidate] = []
        self._start: Candidate | None = None  # the clone, or the policy in init_from
        self.considered_at = -1
        self.steps = 0  # taken in the environment

    def consider(self) -> None:
        """Try the policy as it would be saved now."""
        candidate = Candidate(self._learner.steps, self._learner.final_weights())
        if candidate.step == self.considered_at:
            return
        cost, steps = self._measure(candidate, self._episodes, 0)
        self.considered_at, self.steps = candidate.step, self.steps + steps
        candidate = candidate._replace(cost=cost)
        if candidate.step == 0 and self._learner.starts_skilled:
            self._start = candidate
        else:
            self._best = sorted([*self._best, candidate], key=_best_then_latest)[:_FINALISTS]

    def choose(self) -> tuple[Candidate, int]:
        """The policy to save, and the steps that selection took in all."""
        finalists, total, start = [], self.steps, self._start
        for candidate in self._best:
            cost, steps = self._measure(candidate, _FINAL_FACTOR * self._episodes, 1)
            pooled = (candidate.cost + _FINAL_FACTOR * cost) / (1 + _FINAL_FACTOR)
            finalists.append(candidate._replace(cost=pooled))
            total += steps
        if start and not finalists:
            return start, total
        winner = min(finalists, key=_best_then_latest)
        if start is None or (not self._by_return and start.cost > _HOPELESS * winner.cost):
            return winner, total
        rematch = (self._measure(c, most_episodes(self._episodes), 2) for c in (winner, start))
        (new, new_steps), (old, old_steps) = rematch
        to_beat = old if self._by_return else (1 - _MARGIN) * old
        return winner if new < to_beat else start, total + new_steps + old_steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": [_stored(candidate) for candidate in self._best],
            "cloned": self._start and _stored(self._start),
            "considered_at": self.considered_at,
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = [_restored(candidate) for candidate in state["best"]]
        self._start = state["cloned"] and _restored(state["cloned"])
        self.considered_at, self.steps = state["considered_at"], state["steps"]

    def _measure(self, candidate: Candidate, episodes: int, stage: int) -> tuple[float, int]:
        path, reference = (
            (Stream.SELECTION, stage),
            None if self._by_return else self._player.reference,
        )
        limit = self._player.task.max_episode_steps or _UNLIMITED_STEPS
        with self._learner.playing(candidate.weights) as actor:
            horizon = reference.horizon if reference else limit
            played = self._player.play(
                actor, episodes, horizon, path, candidate.step, self._each_step
            )
        cost = played.distance(reference) if reference else -float(played.returns.mean())
        if not np.isfinite(cost):
            raise NotFiniteError("The environment's reward", candidate.step, FAULTY_ENVIRONMENT)
        return cost, int(played.lengths.sum())


def _best_then_latest(candidate: Candidate) -> tuple[float, int]:
    return candidate.cost, -candidate.step


def _stored(candidate: Candidate) -> dict[str, Any]:
    return dict(zip(_STORED_NAMES, candidate, strict=True))


def _restored(stored: dict[str, Any]) -> Candidate:
    return Candidate._make(stored[name] for name in _STORED_NAMES)
