"""A policy as one torch module, from raw observations to actions in the environment's units."""

import json
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor, nn

from runner.envs.spaces import Space, categories
from runner.policy.architecture import limits_of, window_of


class StandalonePolicy(nn.Module):
    """The most likely action, as SB3's `predict` gives it, but in operations that can be traced."""

    def __init__(self, policy: BasePolicy) -> None:
        super().__init__()
        self.network: Any = policy.actor if isinstance(policy, SACPolicy) else policy
        self._squashed = isinstance(policy, SACPolicy)
        self._observed, self._space = policy.observation_space, policy.action_space
        self._dtype = getattr(torch, str(self._space.dtype))
        if isinstance(self._space, spaces.Box):
            self.low = nn.Buffer(torch.tensor(self._space.low.ravel()))
            self.high = nn.Buffer(torch.tensor(self._space.high.ravel()))

    def forward(self, observation: Any) -> Tensor:
        """(N, *the observation's shape), or a dict of such, to (N, *the action's shape)."""
        actions = self._choose(self._outputs(laid_out(observation, self._observed)))
        return actions.reshape(-1, *self._space.shape or ()).to(self._dtype)

    def _outputs(self, observation: Any) -> Tensor:
        """(N, ·) means or logits."""
        network = self.network
        if self._squashed:
            return network.get_action_dist_params(observation)[0]
        latent = network.mlp_extractor.forward_actor(network.extract_features(observation))
        return network.action_net(latent)

    def _choose(self, outputs: Tensor) -> Tensor:
        if sizes := categories(self._space):
            return torch.stack([logits.argmax(1) for logits in outputs.split(sizes, 1)], 1)
        if isinstance(self._space, spaces.MultiBinary):
            return outputs > 0
        if self._squashed:
            outputs = self.low + (outputs.tanh() + 1) / 2 * (self.high - self.low)
        return outputs.to(self._dtype).maximum(self.low).minimum(self.high)


def may_be_laid_out(space: Space) -> bool:
    """Whether a policy with this observation space may take them otherwise than they come."""
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    return any(part.shape == (1,) or len(part.shape or ()) == 3 for part in parts)


def laid_out(observation: Any, space: Space) -> Any:
    """As the policy's `space` has it: with images channels first, and an axis for a lone number."""
    if isinstance(space, spaces.Dict):
        return {key: laid_out(observation[key], part) for key, part in space.items()}
    if observation.shape[1:] == space.shape:
        return observation
    return observation.permute(0, 3, 1, 2) if observation.ndim == 4 else observation[:, None]


def metadata_of(policy: BasePolicy) -> dict[str, str]:
    """What is needed to drive the exported policy, with JSON values. Bounds are of one action."""
    window, limits = window_of(policy), limits_of(policy)
    space: Any = (window or policy).action_space
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    else:
        low = np.zeros(space.shape, int)
        high = np.reshape(categories(space) or low + 2, space.shape) - 1
    values = {"action_low": low.tolist(), "action_high": high.tolist()}
    values |= {"history": window.history if window else 1, "chunk": window.chunk if window else 1}
    values |= {"action_limits": limits.described()} if limits else {}
    return {key: json.dumps(value) for key, value in values.items()}
