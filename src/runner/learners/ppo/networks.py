"""The critic in SB3's actor-critic policy."""

from torch import Tensor

from runner.data.transitions import Obs
from runner.nn.flat import linears
from runner.policy.policy import Policy


class Critic:
    def __init__(self, policy: Policy) -> None:
        self._network, self._io = policy.network, policy.io
        names = linears(policy.network, "mlp_extractor.value_net", "value_net")
        self.layers = [[name] for name in names]

    def value(self, obs: Obs) -> Tensor:
        """(N,) V(s)"""
        return self.head(self._io.features(self._network, obs))

    def head(self, features: Tensor) -> Tensor:
        return self._network.value_net(self._network.mlp_extractor.value_net(features)).squeeze(1)
