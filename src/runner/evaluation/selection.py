"""Of the policies that training passes through, keep the most expert-like, or the best by return.

The former goes by the distance to the demonstrations, and never reads the episodes' rewards.
"""

from typing import Any, NamedTuple

import numpy as np

from runner.config.schema import RunConfig
from runner.envs.episodic import Stream
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.evaluation.evaluator import Evaluator
from runner.policy.policy import Policy

_FINALISTS = 3
_FINAL_FACTOR = 2  # a finalist plays this many times a candidate's episodes, on other seeds
_LEAST_STEPS, _SHARE_OF_RUN = 4000, 1 / 20  # what a candidate plays by default
# The start stays unless the winner is closer by this share, or has a higher return. Unless it is
# this many times as far already, the two play again, on seeds that the winner was not chosen on.
_MARGIN, _HOPELESS, _REMATCH = 0.05, 1.5, 20
_UNLIMITED_STEPS = 1000  # that count towards a return, of an episode with no step limit


class Candidate(NamedTuple):
    step: int
    policy: Policy
    cost: float = 0.0  # the distance, or minus the return


def criterion(config: RunConfig, uses_task_reward: bool, has_demos: bool) -> str:
    """Unless it is asked for by name, the return picks no policy that imitates."""
    select = config.policy.select
    if select == "auto":
        select = "return" if uses_task_reward and not config.algo.needs() else "closest"
    return "last" if select == "closest" and not has_demos else select


def episodes_for(config: RunConfig, episode_length: float) -> int:
    steps = min(max(_LEAST_STEPS, _SHARE_OF_RUN * config.total_steps), config.total_steps)
    return config.policy.episodes or int(np.clip(steps / episode_length, 4, 20))


def most_episodes(episodes: int) -> int:
    """That one policy plays at a time, if a candidate plays `episodes`."""
    return max(_FINAL_FACTOR * episodes, min(_REMATCH, 5 * episodes))


class Selector:
    """Every candidate plays the same seeds, so that the luck of a start favours none."""

    def __init__(self, evaluator: Evaluator, criterion: str, episodes: int) -> None:
        self._evaluator, self.criterion, self._episodes = evaluator, criterion, episodes
        self._by_return = criterion == "return"
        self._best: list[Candidate] = []
        self._start: Candidate | None = None  # the clone, or the policy in init_from
        self.considered_at = -1
        self.steps = 0  # taken in the environment

    def consider(self, candidate: Candidate, is_start: bool) -> None:
        cost, steps = self._measure(candidate, self._episodes, 0)
        self.considered_at, self.steps = candidate.step, self.steps + steps
        candidate = candidate._replace(cost=cost)
        if is_start:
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

    def load_state_dict(self, state: dict[str, Any], like: Policy) -> None:
        def restored(stored: dict[str, Any]) -> Candidate:
            return Candidate(stored["step"], like.copy(stored["weights"]), stored["distance"])

        self._best = list(map(restored, state["best"]))
        self._start = state["cloned"] and restored(state["cloned"])
        self.considered_at, self.steps = state["considered_at"], state["steps"]

    def _measure(self, candidate: Candidate, episodes: int, stage: int) -> tuple[float, int]:
        evaluator, path = self._evaluator, (Stream.SELECTION, stage)
        reference = None if self._by_return else evaluator.reference
        limit = reference.horizon if reference else evaluator.task.max_episode_steps
        limit = limit or _UNLIMITED_STEPS
        played = evaluator.play(candidate.policy.act, episodes, limit, path, candidate.step)
        cost = played.distance(reference) if reference else -float(played.returns.mean())
        if not np.isfinite(cost):
            raise NotFiniteError("The environment's reward", candidate.step, FAULTY_ENVIRONMENT)
        return cost, int(played.lengths.sum())


def _best_then_latest(candidate: Candidate) -> tuple[float, int]:
    return candidate.cost, -candidate.step


def _stored(candidate: Candidate) -> dict[str, Any]:
    return {
        "step": candidate.step,
        "weights": candidate.policy.weights(),
        "distance": candidate.cost,
    }
