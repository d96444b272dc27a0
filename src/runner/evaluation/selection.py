"""Of the policies that training passes through, keep the one that does best.

An imitator goes by the environment's flags of success, and then by its distance to the
demonstrations. It never reads the episodes' rewards.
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
# The start stays unless the winner succeeds more often, is closer by this share, or has a higher
# return. Unless it is this many times as far already, the two play again, on fresh seeds.
_MARGIN, _HOPELESS, _REMATCH = 0.05, 1.5, 20
_UNLIMITED_STEPS = 1000  # that count towards a return, of an episode with no step limit


class Candidate(NamedTuple):
    step: int
    policy: Policy
    cost: float = 0.0  # the distance, or minus the return
    success: float = 0.0  # the share of its episodes, if those are what it is chosen by


def criterion(config: RunConfig, uses_task_reward: bool, has_demos: bool) -> str:
    """Unless it is asked for by name, the return picks no policy that imitates.

    Without flags, every success rate is 0, and "success" leaves the choice to the distance.
    """
    select = config.policy.select
    if select == "auto" and uses_task_reward and not config.algo.needs():
        return "return"
    if select in ("auto", "closest") and not has_demos:
        return "last"
    return "success" if select == "auto" else select


def episodes_for(config: RunConfig, episode_length: float) -> int:
    steps = min(max(_LEAST_STEPS, _SHARE_OF_RUN * config.total_steps), config.total_steps)
    return config.policy.episodes or int(np.clip(steps / episode_length, 4, 20))


def most_episodes(episodes: int) -> int:
    """That one policy plays at a time, if a candidate plays `episodes`."""
    return max(_FINAL_FACTOR * episodes, min(_REMATCH, 5 * episodes))


class Selector:
    """Every candidate plays the same seeds, so that the luck of a start favours none."""

    def __init__(self, evaluator: Evaluator, criterion: str, episodes: int) -> None:
        self._evaluator, self._criterion, self._episodes = evaluator, criterion, episodes
        self._by_return = criterion == "return"
        self._best: list[Candidate] = []
        self.start: Candidate | None = None  # the clone, or the policy in init_from
        self._saw_flags = False
        self.considered_at = -1
        self.steps = 0  # taken in the environment

    @property
    def criterion(self) -> str:
        """What has really decided."""
        blind = self._criterion == "success" and not self._saw_flags
        return "closest" if blind else self._criterion

    def consider(self, candidate: Candidate, is_start: bool) -> None:
        candidate, steps = self._measure(candidate, self._episodes, 0)
        self.considered_at, self.steps = candidate.step, self.steps + steps
        if is_start:
            self.start = candidate
        else:
            self._best = sorted([*self._best, candidate], key=_best_then_latest)[:_FINALISTS]

    def choose(self) -> tuple[Candidate, int]:
        """The policy to save, and the steps that selection took in all."""
        finalists, total, start = [], self.steps, self.start
        for first in self._best:
            again, steps = self._measure(first, _FINAL_FACTOR * self._episodes, 1)
            both = [(each.cost, each.success) for each in (first, again)]
            cost, success = np.average(both, axis=0, weights=[1, _FINAL_FACTOR]).tolist()
            finalists.append(first._replace(cost=cost, success=round(success, 9)))
            total += steps
        if start and not finalists:
            return start, total
        winner = min(finalists, key=_best_then_latest)
        if start is None or (self.criterion == "closest" and start.cost > _HOPELESS * winner.cost):
            return winner, total
        rematch = (self._measure(c, most_episodes(self._episodes), 2) for c in (winner, start))
        (new, new_steps), (old, old_steps) = rematch
        to_beat = old.cost if self._by_return else (1 - _MARGIN) * old.cost
        wins = (-new.success, new.cost) < (-old.success, to_beat)
        return winner if wins else start, total + new_steps + old_steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": [_stored(candidate) for candidate in self._best],
            "cloned": self.start and _stored(self.start),
            "saw_flags": self._saw_flags,
            "considered_at": self.considered_at,
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any], like: Policy) -> None:
        def restored(stored: dict[str, Any]) -> Candidate:
            policy = like.copy(stored["weights"])
            return Candidate(stored["step"], policy, stored["distance"], stored["success"])

        self._best = list(map(restored, state["best"]))
        self.start = state["cloned"] and restored(state["cloned"])
        self._saw_flags = state["saw_flags"]
        self.considered_at, self.steps = state["considered_at"], state["steps"]

    def _measure(self, candidate: Candidate, episodes: int, stage: int) -> tuple[Candidate, int]:
        evaluator, path = self._evaluator, (Stream.SELECTION, stage)
        reference = None if self._by_return else evaluator.reference
        limit = reference.horizon if reference else evaluator.task.max_episode_steps
        limit = limit or _UNLIMITED_STEPS
        played = evaluator.play(candidate.policy.player(), episodes, limit, path, candidate.step)
        cost = -float(played.returns.mean()) if self._by_return else 0.0
        cost = played.distance(reference) if reference else cost
        if not np.isfinite(cost):
            raise NotFiniteError("The environment's reward", candidate.step, FAULTY_ENVIRONMENT)
        success = played.success_rate if self._criterion == "success" else None
        self._saw_flags |= success is not None
        return candidate._replace(cost=cost, success=success or 0.0), int(played.lengths.sum())


def _best_then_latest(candidate: Candidate) -> tuple[float, float, int]:
    return -candidate.success, candidate.cost, -candidate.step


def _stored(candidate: Candidate) -> dict[str, Any]:
    return {
        "step": candidate.step,
        "weights": candidate.policy.weights(),
        "distance": candidate.cost,
        "success": candidate.success,
    }
