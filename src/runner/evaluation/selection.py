"""Of the policies that training passes through, keep the one that does best.

An imitator goes by the environment's flags of success, and then by its distance to the
demonstrations. It never reads the episodes' rewards.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from runner.config.schema import RunConfig
from runner.envs.episodic import Stream
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.evaluation import budget
from runner.evaluation.episodes import Episodes
from runner.evaluation.evaluator import Evaluator
from runner.policy.policy import Policy

_BEFORE_THE_FINAL = 1 / 2  # of selection's steps, where training's episodes cannot serve
_MOST_STEPS = 4000  # that a candidate then plays, in up to MOST_FINAL_EPISODES
# A few episodes give the distance to about a tenth, so the last policy stays unless another is that
# much closer. Where there are goals, the distance tells still less, and the start has more.
_LAST_MARGIN, _START_MARGIN = 0.1, 0.15
_HOPELESS = 1.5  # a finalist that is this many times as far as the best plays no more


class Candidate(NamedTuple):
    step: int
    policy: Policy
    cost: float = math.inf  # the distance, or minus the return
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


class Selector:
    """The best candidate meets the last policy and the start in a final."""

    def __init__(
        self, config: RunConfig, evaluator: Evaluator, criterion: str, steps: budget.Budget
    ) -> None:
        self._config, self._evaluator, self._budget = config, evaluator, steps
        self._criterion, self._by_return = criterion, criterion == "return"
        self._best: Candidate | None = None
        self.start: Candidate | None = None  # the clone, or the policy in init_from
        self._saw_flags = False
        self.considered_at = -1
        self._steps = 0  # that candidates have played apart from training
        # Its "step", its "steps", its "winner", and the episodes of the "last" policy.
        self._final: dict[str, Any] | None = None

    def steps(self, step: int) -> int:
        """Those that went into selection alone, up to that step of training."""
        final = self._final
        return self._steps + (final["steps"] if final and final["step"] == step else 0)

    @property
    def criterion(self) -> str:
        """What has really decided."""
        if self._final and self._final["winner"] is None:
            return "last"
        blind = self._criterion == "success" and not self._saw_flags
        return "closest" if blind else self._criterion

    def note(self, candidate: Candidate, played: Episodes) -> None:
        candidate = self._rated(candidate, played)
        if self.start and not candidate.step:
            self.start = candidate
        else:
            self._best = min(filter(None, [self._best, candidate]), key=self._rank)

    def consider(self, candidate: Candidate) -> Episodes:
        """It plays apart from training. All play the same seeds, so that luck favours none."""
        config, episode = self._config, self._budget.episode
        usual = min(max(_MOST_STEPS // episode, 4), budget.MOST_FINAL_EPISODES)
        so_far = min(1, (candidate.step + 1) / budget.training_steps(config))
        allowed = _BEFORE_THE_FINAL * so_far * budget.selection_steps(config) - self._steps
        count = self._budget.episodes(
            config.policy.episodes or usual, min(allowed, self._budget.spare)
        )
        before, played = self._budget.tally.steps, self._play(candidate, count, 0)
        self.considered_at = candidate.step
        self._steps += self._budget.tally.steps - before
        if played:
            self.note(candidate, played)
        return played

    def choose(
        self, last: Candidate, unjudged: Iterable[tuple[Candidate, Episodes]]
    ) -> tuple[Candidate, Episodes]:
        """The policy to save, and what `last` played in the final. One final is held at a step."""
        rated = [self._rated(*each) for each in unjudged]
        start = self.start and next((each for each in rated if not each.step), self.start)
        others = (each for each in (self._best, *rated) if each and (each.step or not start))
        best = min(others, key=self._rank, default=None)
        entrants = {each.step: each for each in (last, start, best) if each}  # by precedence
        if not self._final or self._final["step"] != last.step:
            before = self._budget.tally.steps
            winner, played = self._hold_final(list(entrants.values()))
            own = played.get(last.step, Episodes()).state_dict()
            steps = self._budget.tally.steps - before
            self._final = {"step": last.step, "steps": steps, "winner": winner, "last": own}
        return entrants.get(self._final["winner"], last), Episodes.restored(self._final["last"])

    def _hold_final(self, entrants: list[Candidate]) -> tuple[int | None, dict[int, Episodes]]:
        """Rounds on fresh seeds, after each of which the worst of three drops out.

        With no steps for that, earlier episodes decide. The winner is None if there were none.
        """
        most, played = budget.final_episodes(self._config), {c.step: Episodes() for c in entrants}
        steps = min(budget.selection_steps(self._config) - self._steps, self._budget.spare)
        end, done = self._budget.tally.steps + steps, 0
        sizes = range(len(entrants), 0, -1)
        alive = entrants[: next((n for n in sizes if self._budget.episodes(1, steps / n)), 0)]
        if len(alive) < 2:
            alive = sorted((c for c in entrants if c.cost < math.inf), key=self._rank)[:1]
        while len(alive) > 1:
            left = end - self._budget.tally.steps
            if not (count := self._budget.episodes(most - done, left / len(alive))):
                break
            count = count if done else math.ceil(count / 2)
            for each in alive:
                played[each.step] += self._play(each, count, 1 + done)
            rated, done = [self._rated(each, played[each.step]) for each in alive], done + count
            alive = self._standings(rated, done, last=entrants[0].step)
            alive = alive[: 1 if self._is_hopeless(*alive[:2]) else 2]
        return alive[0].step if alive else None, played

    def _standings(self, finalists: list[Candidate], episodes: int, last: int) -> list[Candidate]:
        """The best first. A success rate that may trail the highest by luck counts as that one."""
        top = max(each.success for each in finalists)

        def rank(each: Candidate) -> tuple[float, float, int]:
            trails = _is_clearly_lower(each.success, top, episodes)
            return self._rank(each if trails else each._replace(success=top), last)

        return sorted(finalists, key=rank)

    def _is_hopeless(self, leader: Candidate, other: Candidate) -> bool:
        return self.criterion == "closest" and other.cost > _HOPELESS * leader.cost

    def forget(self) -> None:
        """All that was measured, once there are other demonstrations to be close to."""
        self._best, self.start = None, self.start and Candidate(0, self.start.policy)

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": [_stored(self._best)] if self._best else [],
            "cloned": self.start and _stored(self.start),
            "saw_flags": self._saw_flags,
            "considered_at": self.considered_at,
            "steps": self._steps,
            "final": self._final,
        }

    def load_state_dict(self, state: dict[str, Any], like: Policy) -> None:
        def restored(stored: dict[str, Any]) -> Candidate:
            policy = like.copy(stored["weights"])
            return Candidate(stored["step"], policy, stored["distance"], stored["success"])

        self._best = next(map(restored, state["best"]), None)
        self.start = state["cloned"] and restored(state["cloned"])
        self._saw_flags, self._final = state["saw_flags"], state["final"]
        self.considered_at, self._steps = state["considered_at"], state["steps"]

    def _play(self, candidate: Candidate, count: int, stage: int) -> Episodes:
        actor, path = candidate.policy.player(), (Stream.SELECTION, stage)
        return self._evaluator.play(actor, count, self._budget.episode, path, candidate.step)

    def _rated(self, candidate: Candidate, played: Episodes) -> Candidate:
        cost = -float(played.column("total").mean()) if self._by_return else 0.0
        if not self._by_return and self._evaluator.reference:
            cost = played.distance(self._evaluator.reference, self._evaluator.reads_flags)
        if not np.isfinite(cost):
            raise NotFiniteError("The environment's reward", candidate.step, FAULTY_ENVIRONMENT)
        success = played.success_rate if self._criterion == "success" else None
        self._saw_flags |= success is not None
        return candidate._replace(cost=cost, success=success or 0.0)

    def _rank(self, candidate: Candidate, last: int | None = None) -> tuple[float, float, int]:
        """The best is the least. Of equals, the start comes first and then the latest.

        `last` is the step of the last policy, in the final.
        """
        is_start, cost = self.start and not candidate.step, candidate.cost
        if self._saw_flags and is_start:
            cost *= 1 - _START_MARGIN
        elif candidate.step == last and not self._by_return:
            cost *= 1 - _LAST_MARGIN
        return -candidate.success, cost, -(2**63) if is_start else -candidate.step


def _is_clearly_lower(rate: float, other: float, episodes: int) -> bool:
    """By over a standard error, with a success and a failure added (Agresti and Caffo, 2000)."""
    low, high = ((each * episodes + 1) / (episodes + 2) for each in (rate, other))
    return high - low > math.sqrt((low * (1 - low) + high * (1 - high)) / (episodes + 2))


def _stored(candidate: Candidate) -> dict[str, Any]:
    return {
        "step": candidate.step,
        "weights": candidate.policy.weights(),
        "distance": candidate.cost,
        "success": candidate.success,
    }
