"""SB3's own PPO update, fed from our rollouts."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from torch import Tensor

from runner.data.transitions import Obs
from runner.devices.transfer import to_numpy
from runner.learners.export.policy_io import PolicyIo
from runner.learners.objective import Objective
from runner.learners.ppo.rollout import Rollout
from runner.learners.sb3_update import Sb3Update


def actor_outputs(policy: Any, observations: Any) -> Tensor:
    """(N, A) means or logits, through SB3's modules."""
    features = policy.extract_features(observations)
    return policy.action_net(policy.mlp_extractor.forward_actor(features))


class Sb3PpoUpdate(Sb3Update):
    """Stands in for the model's rollout buffer."""

    _metric_names = ("value_loss", "policy_gradient_loss", "entropy_loss", "approx_kl")

    def __init__(
        self,
        model: PPO,
        rollout: Callable[[], Rollout],
        objective: Objective,
        generator: torch.Generator,
        io: PolicyIo,
    ) -> None:
        super().__init__(model, [model.policy.optimizer], objective)
        self._next_rollout, self._io, self._generator = rollout, io, generator
        self._model.rollout_buffer = self

    def actor_outputs(self, obs: Obs) -> Tensor:
        return actor_outputs(self._model.policy, self._io(obs))

    def run(self, rate: float) -> None:
        self._rollout = rollout = self._next_rollout()
        self.values, self.returns = to_numpy(rollout.values), to_numpy(rollout.returns)
        self._train(rate)

    def get(self, batch_size: int) -> Iterator[RolloutBufferSamples]:
        rollout = self._rollout
        for rows in rollout.shuffled(self._generator).split(batch_size):
            yield RolloutBufferSamples(
                self._io(rollout.transitions[rows].obs),
                rollout.samples[rows],
                rollout.values[rows],
                rollout.log_probs[rows],
                rollout.advantages[rows],
                rollout.returns[rows],
            )
