"""Acting with a saved policy, one step of the environment at a time."""

from typing import Any

import numpy as np
from stable_baselines3.common.policies import BasePolicy

from runner.envs.pool import stack
from runner.envs.rollouts import Actor, stepwise
from runner.envs.spaces import Observations, parts_by_key
from runner.envs.window import Memory, Window
from runner.policy.architecture import window_of


def policy_actor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """The policy's most likely action, or else a sampled one."""
    return stepwise(predictor(policy, deterministic), window_of(policy))


def predictor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """The same in the policy's own spaces, which may be those of a history and of chunks."""
    space = policy.observation_space

    def act(observations: Observations) -> np.ndarray:
        actions = policy.predict(_with_axes(observations, space), deterministic=deterministic)[0]
        return actions.astype(policy.action_space.dtype)

    return act


class PolicyWithMemory:
    """It has the environment's spaces, and follows SB3's convention for recurrent policies."""

    def __init__(self, policy: BasePolicy, window: Window) -> None:
        self.policy, self._window = policy, window
        self.observation_space, self.action_space = window.observation_space, window.action_space

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Memory]:
        """For one observation or a batch. Pass the state that it returns to the next call."""
        key, part = next(iter(parts_by_key(observation).items()))
        space: Any = self.observation_space
        single = np.ndim(part) == len((space[key] if key else space).shape)
        batch = stack([observation]) if single else observation
        starts = np.broadcast_to(episode_start, 1 if single else len(part)).astype(bool)
        act = predictor(self.policy, deterministic)
        actions, state = self._window.step(act, batch, state, starts)
        return actions[0] if single else actions, state


def _with_axes(observations: Any, space: Any) -> Any:
    """The policy takes a Box of shape () as one of shape (1,)."""
    if isinstance(observations, dict):
        return {key: _with_axes(part, space[key]) for key, part in observations.items()}
    return observations.reshape(-1, 1) if space.shape == (1,) else observations
