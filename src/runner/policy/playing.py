"""Acting with a saved policy, one step of the environment at a time."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from runner.devices.transfer import to_numpy
from runner.envs.pool import stack
from runner.envs.rollouts import Actor, Recall, recalled_step, stepwise
from runner.envs.spaces import Observations, parts_by_key
from runner.policy.architecture import limits_of, window_of
from runner.policy.standalone import StandalonePolicy


def policy_actor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """The policy's most likely action, or else a sampled one."""
    return stepwise(predictor(policy, deterministic), window_of(policy), limits_of(policy))


def own_actor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """The same for a run's own policy, in half of `predict`'s time if nothing is sampled."""
    if not deterministic:
        return policy_actor(policy, deterministic)
    module = StandalonePolicy(policy).to(policy.device).eval()

    @torch.no_grad()
    def act(observations: Observations) -> np.ndarray:
        batch = policy.obs_to_tensor(_with_axes(observations, policy.observation_space))[0]
        return to_numpy(module(batch))

    return stepwise(act, window_of(policy), limits_of(policy))


def predictor(policy: BasePolicy, deterministic: bool = True) -> Actor:
    """SB3's `predict`, in the policy's own spaces, which may have a history and chunks."""
    space = policy.observation_space

    def act(observations: Observations) -> np.ndarray:
        actions = policy.predict(_with_axes(observations, space), deterministic=deterministic)[0]
        return actions.astype(policy.action_space.dtype)

    return act


class PolicyWithMemory:
    """It has the environment's spaces, and follows SB3's convention for recurrent policies."""

    def __init__(self, policy: BasePolicy) -> None:
        self.policy, self.window, self.limits = policy, window_of(policy), limits_of(policy)
        own = self.window or policy
        self.observation_space, self.action_space = own.observation_space, own.action_space

    def predict(
        self,
        observation: Any,
        state: Recall | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Recall]:
        """For one observation or a batch. Pass the state that it returns to the next call."""
        key, part = next(iter(parts_by_key(observation).items()))
        space: Any = self.observation_space
        single = np.ndim(part) == len((space[key] if key else space).shape)
        batch = stack([observation]) if single else observation
        starts = np.broadcast_to(episode_start, 1 if single else len(part)).astype(bool)
        parts = predictor(self.policy, deterministic), self.window, self.limits
        actions, state = recalled_step(*parts, batch, state or Recall(), starts)
        return actions[0] if single else actions, state


def for_users(policy: BasePolicy) -> BasePolicy | PolicyWithMemory:
    """What acts in the environment itself, one step at a time."""
    return PolicyWithMemory(policy) if window_of(policy) or limits_of(policy) else policy


def _with_axes(observations: Any, space: Any) -> Any:
    """The policy takes a Box of shape () as one of shape (1,)."""
    if isinstance(observations, dict):
        return {key: _with_axes(part, space[key]) for key, part in observations.items()}
    return observations.reshape(-1, 1) if space.shape == (1,) else observations
