"""SB3's actor-critic policy, read in the ways that the updates need."""

from typing import Any

from torch import Tensor

from runner.data.transitions import Obs
from runner.envs.spaces import ActionCodec
from runner.learners.actor import ActorNetwork
from runner.learners.export.policy_io import PolicyIo
from runner.nn.distributions import Bernoulli, Categorical, Gaussian
from runner.nn.flat import FlatParameters, linears


class ActorCritic:
    """The two share their features extractor, and one vector of weights."""

    def __init__(self, policy: Any, activation: str, actions: ActionCodec, io: PolicyIo) -> None:
        self._policy, self._io = policy, io
        flat = FlatParameters(policy)
        actor_layers, self.critic_layers = (
            [[name] for name in linears(policy, f"mlp_extractor.{hidden}", head)]
            for hidden, head in (("policy_net", "action_net"), ("value_net", "value_net"))
        )
        self.distribution: Gaussian | Categorical | Bernoulli = Bernoulli()
        if actions.continuous:
            self.distribution = Gaussian(policy.log_std)
        elif actions.categories:
            self.distribution = Categorical(actions.categories)
        self.actor = ActorNetwork(
            flat, actor_layers, activation, self.outputs, self.distribution, io.is_custom
        )

    def __call__(self, obs: Obs) -> tuple[Tensor, Tensor]:
        """`outputs` and `values`, from one pass of the features extractor."""
        features = self._io.features(self._policy, obs)
        return self._outputs(features), self._values(features)

    def outputs(self, obs: Obs) -> Tensor:
        """(N, A) means or logits."""
        return self._outputs(self._io.features(self._policy, obs))

    def values(self, obs: Obs) -> Tensor:
        """(N,)"""
        return self._values(self._io.features(self._policy, obs))

    def _outputs(self, features: Tensor) -> Tensor:
        return self._policy.action_net(self._policy.mlp_extractor.policy_net(features))

    def _values(self, features: Tensor) -> Tensor:
        return self._policy.value_net(self._policy.mlp_extractor.value_net(features)).squeeze(1)
