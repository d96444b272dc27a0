"""The part of an SB3 policy that acts, read in the ways that training needs."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor
from torch.nn import functional

from runner.data.transitions import Obs, Transitions
from runner.envs.spaces import ActionCodec
from runner.nn.distributions import Bernoulli, Categorical, Distribution, Gaussian, SquashedGaussian
from runner.nn.flat import FlatParameters, Layer, linears
from runner.policy.io import PolicyIo


class Actor(ABC):
    io: PolicyIo
    flat: FlatParameters
    layers: list[Layer]
    distribution: Distribution

    @abstractmethod
    def head(self, features: Tensor) -> Tensor: ...

    def outputs(self, obs: Obs) -> Tensor:
        """(N, ·) parameters of the distribution."""
        return self.head(self.io.features(self.flat.module, obs))

    def log_prob(self, batch: Transitions) -> Tensor:
        return self.distribution.log_prob(self.outputs(batch.obs), batch.action)

    def cloning_loss(self, batch: Transitions) -> Tensor:
        return self.distribution.cloning_loss(self.outputs(batch.obs), batch.action)


class SacActor(Actor):
    def __init__(self, policy: Any, io: PolicyIo) -> None:
        self.io, self._hidden, head = io, policy.actor.latent_pi, ["mu", "log_std"]
        self.layers = [*linears(policy.actor, "latent_pi"), head]
        self.flat, self.distribution = FlatParameters(policy.actor, self.layers), SquashedGaussian()
        self._weight, self._bias = (self.flat.joined(head, kind) for kind in ("weight", "bias"))

    def head(self, features: Tensor) -> Tensor:
        return functional.linear(self._hidden(features), self._weight, self._bias)


class PpoActor(Actor):
    """It shares its features extractor, and `flat`, with the critic."""

    def __init__(self, policy: Any, io: PolicyIo, actions: ActionCodec) -> None:
        self.io, self._policy, self.flat = io, policy, FlatParameters(policy)
        self.layers = linears(policy, "mlp_extractor.policy_net", "action_net")
        if actions.continuous:
            self.distribution = Gaussian(policy.log_std)
        else:
            self.distribution = (
                Categorical(actions.categories) if actions.categories else Bernoulli()
            )

    def head(self, features: Tensor) -> Tensor:
        return self._policy.action_net(self._policy.mlp_extractor.policy_net(features))
