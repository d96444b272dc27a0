"""What PPO trains on: a rollout with its advantages."""

from typing import NamedTuple

import torch
from torch import Tensor

from runner.data.transitions import Transitions


class Rollout(NamedTuple):
    transitions: Transitions
    samples: Tensor  # (N, ·) the actions as drawn, in SB3's form
    actions: Tensor  # (N, A) the same in the form that `Distribution` takes
    log_probs: Tensor  # (N,), like the rest
    values: Tensor
    advantages: Tensor
    returns: Tensor

    def shuffled(self, generator: torch.Generator) -> Tensor:
        keys = torch.rand(len(self.values), device=self.values.device, generator=generator)
        return keys.argsort(stable=True)


def gae(
    stored: Transitions,
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    gamma: float,
    gae_lambda: float,
    n_envs: int,
) -> Tensor:
    """(N,) generalised advantage estimates. Rows go by time, then by environment."""
    # δ = r + γ V(s') − V(s), where a time limit bootstraps and only termination does not.
    advantages = rewards + gamma * next_values * (1 - stored.terminated) - values
    # A(t) = δ(t) + γλ A(t + 1), within an episode.
    carry = (gamma * gae_lambda * (1 - stored.ended)).split(n_envs)
    by_time = advantages.split(n_envs)
    for time in reversed(range(len(by_time) - 1)):
        by_time[time].addcmul_(carry[time], by_time[time + 1])
    return advantages
