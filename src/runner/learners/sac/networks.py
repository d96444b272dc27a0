"""SB3's SAC networks, read in the ways that the updates need."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from runner.data.transitions import Obs
from runner.learners.actor import ActorNetwork
from runner.learners.export.policy_io import PolicyIo
from runner.learners.sac.settings import SacSettings
from runner.nn.distributions import SquashedGaussian
from runner.nn.flat import ACTIVATIONS, LAYER_NORM_EPSILON, FlatParameters, linears


def actor_network(actor: Any, settings: SacSettings, io: PolicyIo) -> ActorNetwork:
    head = ["mu", "log_std"]
    layers = [*([name] for name in linears(actor, "latent_pi")), head]
    flat = FlatParameters(actor, layers)
    weight, bias = flat.stacked(head, "weight"), flat.stacked(head, "bias")

    def outputs(obs: Obs) -> Tensor:
        hidden = actor.latent_pi(io.features(actor, obs))
        return functional.linear(hidden, weight.flatten(0, 1), bias.flatten())

    activation = settings.activation_fn
    return ActorNetwork(flat, layers, activation, outputs, SquashedGaussian(), io.is_custom)


class Critics:
    """The two Q networks, computed as one stack. LayerNorm has no scale or shift of its own."""

    def __init__(self, critic: Any, settings: SacSettings, io: PolicyIo) -> None:
        self.module, self._io = critic, io
        self.layers = list(zip(linears(critic, "qf0"), linears(critic, "qf1"), strict=True))
        self.flat = FlatParameters(critic, self.layers)
        self._stacks = [
            (self.flat.stacked(layer, "weight"), self.flat.stacked(layer, "bias"))
            for layer in self.layers
        ]
        self._activation = ACTIVATIONS[settings.activation_fn]()
        self._layer_norm = settings.critic_layer_norm
        # For each hidden layer. torch's LayerNorm is faster with a scale than without one.
        self._ones = [torch.ones_like(bias[0]) for _, bias in self._stacks[:-1]]

    def __call__(self, obs: Obs, actions: Tensor) -> Tensor:
        """(2, N). With one output, a dot product is quicker than a matrix product."""
        x = torch.cat([self._io.features(self.module, obs), actions], dim=1)
        weight, bias = self._stacks[-1]
        return (self._hidden(x) * weight).sum(2) + bias

    def of_every_action(self, obs: Obs) -> Tensor:
        """(2, N, A) from a `DiscreteCritic`."""
        weight, bias = self._stacks[-1]
        hidden = self._hidden(self._io.features(self.module, obs))
        return torch.baddbmm(bias.unsqueeze(1), hidden, weight.mT)

    def _hidden(self, x: Tensor) -> Tensor:
        x = x.expand(2, -1, -1)
        for (weight, bias), ones in zip(self._stacks, self._ones, strict=False):
            x = torch.baddbmm(bias.unsqueeze(1), x, weight.mT)
            if self._layer_norm:
                x = functional.layer_norm(x, ones.shape, ones, eps=LAYER_NORM_EPSILON)
            x = self._activation(x)
        return x
