"""SAC for Discrete actions (Christodoulou, 2019): sums over the actions replace samples."""

from typing import Any

from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn

from runner.data.transitions import Obs, Transitions
from runner.learners.sac.networks import Critics
from runner.learners.sac.update import SacUpdate


class DiscreteCritic(BaseModel):
    """Two networks that read what `policy` reads, and give a Q for every action."""

    def __init__(self, policy: Any, layers: list[int]) -> None:
        extractor = policy.make_features_extractor()
        spaces = policy.observation_space, policy.action_space
        super().__init__(*spaces, features_extractor=extractor)
        shape = extractor.features_dim, int(policy.action_space.n), layers, policy.activation_fn
        self.qf0, self.qf1 = (nn.Sequential(*create_mlp(*shape)) for _ in range(2))


class DiscreteSacUpdate(SacUpdate):
    def under_policy(self, critics: Critics, obs: Obs, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Σ π min Q and Σ π log π"""
        log_p = self.actor.network.outputs(obs).log_softmax(1)
        p, q = log_p.exp(), critics.of_every_action(obs).detach().amin(0)
        return (p * q).sum(1), (p * log_p).sum(1)

    def q_taken(self, batch: Transitions) -> Tensor:
        return (self.critics.of_every_action(batch.obs) * batch.action).sum(2)  # it is one-hot

    def q_own(self, obs: Obs, noise: Tensor) -> Tensor:
        p = self.actor.network.outputs(obs).detach().softmax(1)
        return (self.critics.of_every_action(obs) * p).sum(2)
