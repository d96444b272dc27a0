"""A policy's figures: its return, if there is a reward, and how it compares with the expert."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from runner.config.schema import EvalConfig
from runner.envs.episodic import Stream
from runner.envs.rollouts import Actor, random_actor
from runner.envs.spaces import Space
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.training.episodes import Episodes, Player

log = logging.getLogger(__name__)

Figures = dict[str, float]  # named as in result.json; what cannot be measured is left out

_INTERIM_STEPS, _LEAST_INTERIM_EPISODES = 2000, 2


@dataclass(frozen=True)
class Baselines:
    random_return: float | None = None
    expert_return: float | None = None
    expert_longest: int | None = None  # the steps of the expert's longest episode,
    expert_timed_out: bool = False  # and whether a limit ended that one

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Baselines":
        """From run.json."""
        return cls(**{each.name: info[each.name] for each in fields(cls) if each.name in info})

    def fits(self, played: Episodes, limit: int) -> bool:
        """Returns are sums, so they compare only if no limit gave one side more steps.

        `limit` is where these episodes were stopped, if they lasted that long.
        """
        if not (experts := self.expert_longest):
            return True
        own, slack = played.lengths.max(), 1 + experts // 50
        stopped_short = limit <= own < experts - slack
        ran_on = own > experts + slack and (self.expert_timed_out or not played.ended.all())
        return not (stopped_short or ran_on)

    def score(self, mean_return: float | None) -> float | None:
        """0 is a random policy and 1 the expert, if the expert is the better of the two."""
        low, high = self.random_return, self.expert_return
        if mean_return is None or low is None or high is None or high <= low:
            return None
        return (mean_return - low) / (high - low)

    def warn_if_no_scale(self) -> None:
        if (
            None not in (self.random_return, self.expert_return)
            and self.score(self.expert_return) is None
        ):
            log.warning(
                f"The expert's return ({self.expert_return:.4g}) is no better than a random "
                f"policy's ({self.random_return:.4g}), so the score is null. Check that the "
                "demonstrations' rewards and episode lengths are those of this environment."
            )


def interim_episodes(config: EvalConfig, episode_length: float) -> int:
    """Of an evaluation in the middle of a run."""
    affordable = max(_LEAST_INTERIM_EPISODES, round(_INTERIM_STEPS / episode_length))
    return config.interim_episodes or min(config.episodes, affordable)


@dataclass
class Evaluator:
    """Every evaluation plays the same episodes' seeds."""

    player: Player
    config: EvalConfig
    needs_reward: bool = False  # so that a missing one is a fault
    zero_counts: bool = False  # the reward is known to be sparse, so that zeros alone are a result
    baselines: Baselines = Baselines()
    each_step: Callable[[], None] = lambda: None
    _warned: set[str] = field(default_factory=set)

    def random_return(self, space: Space) -> float | None:
        if self.config.random_return is not None:
            return self.config.random_return
        width = self.player.width(self.config.episodes)
        returns = self.returns(
            self.play(random_actor(space, width, self.player.seed, Stream.EVALUATION))
        )
        return None if returns is None else float(returns.mean())

    def play(self, actor: Actor, step: int = 0, count: int | None = None) -> Episodes:
        count, limit = count or self.config.episodes, self.config.max_episode_steps
        played = self.player.play(actor, count, limit, [Stream.EVALUATION], step, self.each_step)
        if np.isinf(played.returns).any() or (self.needs_reward and np.isnan(played.returns).any()):
            raise NotFiniteError("The environment's reward in evaluation", step, FAULTY_ENVIRONMENT)
        if not played.ended.all():
            self._warn_once(
                "cut",
                f"Evaluation cut episodes off at {limit:,} steps. Give the environment a limit "
                "(env.kwargs.max_episode_steps), or raise eval.max_episode_steps.",
            )
        return played

    def returns(self, played: Episodes) -> np.ndarray | None:
        """None if the environment has no reward: it gave None, NaN or nothing but zeros."""
        silent = not (played.rewarded.any() or self.zero_counts or self.needs_reward)
        return None if silent or np.isnan(played.returns).any() else played.returns

    def figures(self, played: Episodes) -> Figures:
        figures: dict[str, Any] = {}
        if (returns := self.returns(played)) is not None:
            figures = {"return_mean": returns.mean(), "return_std": returns.std()}
            figures["score"] = self._score(played, returns.mean())
        if reference := self.player.reference:
            figures["expert_distance"] = played.distance(reference)
        figures["episode_length"] = played.lengths.mean()
        figures["terminated_share"] = played.terminated.mean()
        if not np.isnan(played.successes).all():
            figures["success_rate"] = (played.successes == 1).mean()
        return {name: float(value) for name, value in figures.items() if value is not None}

    def _score(self, played: Episodes, mean_return: float) -> float | None:
        score, limit = self.baselines.score(mean_return), self.config.max_episode_steps
        if score is None or self.baselines.fits(
            played, min(limit, self.player.task.max_episode_steps or limit)
        ):
            return score
        experts = self.baselines.expert_longest
        self._warn_once(
            "score",
            f"There is no score: the policy's episodes last up to {played.lengths.max():,} steps "
            f"and the expert's up to {experts:,}, so their returns cannot be compared. Give both "
            f"one limit: env.kwargs.max_episode_steps={experts}, and no lower "
            "eval.max_episode_steps.",
        )
        return None

    def _warn_once(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning(warning)
