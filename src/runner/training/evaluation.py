"""Measuring the true return, on environments and random streams of its own."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.schema import EvalConfig
from runner.devices.generators import own_generators
from runner.envs.episodic import Stream, derive_seed
from runner.envs.instances import Instances
from runner.envs.rollouts import Actor, play, random_actor
from runner.envs.spaces import Space
from runner.envs.task import Observations
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Baselines:
    random_return: float
    expert_return: float | None

    def score(self, mean_return: float) -> float | None:
        """0 is a random policy and 1 the expert, if the expert is the better of the two."""
        if self.expert_return is None or self.expert_return <= self.random_return:
            return None
        return (mean_return - self.random_return) / (self.expert_return - self.random_return)

    def warn_if_no_scale(self) -> None:
        if self.expert_return is not None and self.score(self.expert_return) is None:
            log.warning(
                f"The expert's return ({self.expert_return:.4g}) is no better than a random "
                f"policy's ({self.random_return:.4g}), so the score is null. Check that the "
                "demonstrations' rewards and episode lengths are those of this environment."
            )


def policy_actor(policy: BasePolicy, step: int = 0) -> Actor:
    """The policy's most likely action."""
    space = policy.observation_space

    def act(observations: Observations) -> np.ndarray:
        parts = observations.values() if isinstance(observations, dict) else [observations]
        if not all(np.isfinite(part).all() for part in parts):
            raise NotFiniteError("An observation in evaluation", step, FAULTY_ENVIRONMENT)
        actions = policy.predict(_with_axes(observations, space), deterministic=True)[0]
        return actions.astype(policy.action_space.dtype)

    return act


def _with_axes(observations: Any, space: Any) -> Any:
    """The policy takes a Box of shape () as one of shape (1,)."""
    if isinstance(observations, dict):
        return {key: _with_axes(part, space[key]) for key, part in observations.items()}
    return observations.reshape(-1, 1) if space.shape == (1,) else observations


class Evaluator:
    """Every evaluation plays the same episodes' seeds, and leaves training's streams alone."""

    def __init__(
        self, instances: Instances, config: EvalConfig, seed: int, device: torch.device
    ) -> None:
        self._config, self._device = config, device
        self._seed_path = seed, Stream.EVALUATION
        self._warned, self._opened = False, ExitStack()
        with own_generators(derive_seed(*self._seed_path), device):
            self.pool = self._opened.enter_context(instances.pool(instances.width(config.episodes)))

    def random_return(self, space: Space, each_step: Callable[[], None]) -> float:
        if self._config.random_return is not None:
            return self._config.random_return
        actor = random_actor(space, len(self.pool), *self._seed_path)
        return float(self.returns(actor, 0, each_step).mean())

    def returns(
        self, actor: Actor, step: int = 0, each_step: Callable[[], None] = lambda: None
    ) -> np.ndarray:
        """One return an episode. `step` is for messages, and `each_step` may raise to stop."""
        episodes, limit = self._config.episodes, self._config.max_episode_steps
        returns, ended = np.zeros(episodes), np.zeros(episodes, bool)
        with own_generators(derive_seed(*self._seed_path), self._device):
            for played, numbers in play(self.pool, actor, episodes, limit, *self._seed_path):
                each_step()
                rows = numbers >= 0
                returns[numbers[rows]] += played.rewards[rows]
                ended[numbers[rows]] = played.ended[rows]
        if not np.isfinite(returns).all():
            raise NotFiniteError("The environment's reward in evaluation", step, FAULTY_ENVIRONMENT)
        if not ended.all() and not self._warned:
            self._warned = True
            log.warning(
                f"Evaluation cut episodes off at {limit:,} steps. Give the environment a limit "
                "(env.kwargs.max_episode_steps), or raise eval.max_episode_steps."
            )
        return returns

    def close(self) -> None:
        self._opened.close()
