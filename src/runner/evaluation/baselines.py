"""What a run's policies are compared with: the demonstrations, and a random policy."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from runner.config.schema import CommonConfig
from runner.demos import Demonstrations
from runner.envs.episodic import Stream
from runner.envs.rollouts import random_actor
from runner.evaluation.evaluator import Evaluator
from runner.runs.record import Baselines

log = logging.getLogger(__name__)


def baseline_settings(config: CommonConfig) -> dict[str, Any]:
    """Those that a resume may change and that the random policy's return depends on."""
    settings = config.eval.model_dump(exclude={"every", "interim_episodes"})
    return settings | {"subprocess": config.env.subprocess}


def set_baselines(
    evaluator: Evaluator, config: CommonConfig, demos: Demonstrations | None, before: Baselines
) -> None:
    """The random policy is measured, unless that was done `before` in the same way."""
    own = Baselines(baseline_settings=baseline_settings(config), zero_is_a_return=False)
    if demos is not None and evaluator.reference:
        # If the expert earned something on only a few steps, a policy may well earn nothing.
        sparse = (
            demos.rewards is not None and demos.return_mean and np.mean(demos.rewards != 0) < 0.5
        )
        own = replace(
            own,
            expert_return=demos.return_mean,
            expert_own_distance=evaluator.reference.own_distance(),
            expert_episode_length=demos.episode_length,
            expert_terminated_share=demos.terminated_share,
            expert_success_rate=demos.success_rate,
            expert_longest=demos.longest,
            expert_timed_out=demos.timed_out,
            zero_is_a_return=bool(sparse),
        )
    evaluator.baselines = replace(
        own, zero_is_a_return=own.zero_is_a_return or evaluator.needs_reward
    )
    known = before.baseline_settings == own.baseline_settings
    low, high = before.random_return if known else _random_return(evaluator), own.expert_return
    evaluator.baselines = replace(evaluator.baselines, random_return=low)
    if low is not None and high is not None and high <= low:
        log.warning(
            f"The expert's return ({high:.4g}) is no better than a random policy's ({low:.4g}), "
            "so the score is null. Check that the demonstrations' rewards and episode lengths are "
            "those of this environment."
        )


def _random_return(evaluator: Evaluator) -> float | None:
    if evaluator.config.random_return is not None:
        return evaluator.config.random_return
    width, space = evaluator.width(evaluator.config.episodes), evaluator.task.action_space
    actor = random_actor(space, width, evaluator.seed, Stream.EVALUATION)
    returns = evaluator.returns(evaluator.evaluate(actor))
    return None if returns is None else float(returns.mean())
