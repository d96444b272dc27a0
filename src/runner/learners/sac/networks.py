"""SAC's two Q networks, computed as one stack. LayerNorm has no scale or shift of its own."""

from typing import Any

import torch
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn
from torch.nn import functional

from runner.data.transitions import Obs, Transitions
from runner.kernels.constants import LAYER_NORM_EPSILON
from runner.learners.sac.settings import SacSettings
from runner.learners.setup import Setup
from runner.nn.distributions import SquashedGaussian
from runner.nn.flat import ACTIVATIONS, FlatParameters, linears

_sample = SquashedGaussian().sample_with_log_prob


class Critics:
    """For Box actions. `noise` (N, A) is that of the actor's actions."""

    def __init__(self, critic: Any, settings: SacSettings, setup: Setup) -> None:
        self.module, self._actor, self._generator = critic, setup.policy.actor, setup.generator
        self.twins = linears(critic, "qf0"), linears(critic, "qf1")
        layers = [[*first, *second] for first, second in zip(*self.twins, strict=True)]
        self.flat = FlatParameters(critic, layers)
        stacked = self.flat.stacked
        self._stacks = [(stacked(layer, "weight"), stacked(layer, "bias")) for layer in layers]
        self._activation = ACTIVATIONS[settings.activation_fn]()
        self._layer_norm = settings.critic_layer_norm
        # For each hidden layer. torch's LayerNorm is faster with a scale than without one.
        self._ones = [torch.ones_like(bias[0]) for _, bias in self._stacks[:-1]]

    def q(self, batch: Transitions) -> Tensor:
        """(2, N) Q(s, a) for the stored a."""
        return self._q(batch.obs, batch.action)

    def value(self, obs: Obs, noise: Tensor | None = None) -> Tensor:
        """(2, N) Q(s, a) for the actor's a, which gets no gradient."""
        with torch.no_grad():
            outputs = self._actor.outputs(obs)
            if noise is None:
                noise = outputs.new_empty(len(outputs), outputs.shape[1] // 2)
                noise.normal_(generator=self._generator)
            actions = self._actor.distribution.sample(outputs, noise)
        return self._q(obs, actions)

    def under_policy(self, obs: Obs, noise: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) min Q(s, a) and (N,) log π(a|s), for the actor's a."""
        actions, log_probs = _sample(self._actor.outputs(obs), noise)
        # The gradient of `min` is a scatter, which a GPU makes deterministic with 25 kernels.
        return self._q(obs, actions).amin(0), log_probs

    def _q(self, obs: Obs, actions: Tensor) -> Tensor:
        """With one output, a dot product is quicker than a matrix product."""
        x = torch.cat([self._actor.io.features(self.module, obs), actions], dim=1)
        weight, bias = self._stacks[-1]
        return (self._hidden(x) * weight).sum(2) + bias

    def _hidden(self, x: Tensor) -> Tensor:
        x = x.expand(2, -1, -1)
        for (weight, bias), ones in zip(self._stacks, self._ones, strict=False):
            x = torch.baddbmm(bias.unsqueeze(1), x, weight.mT)
            if self._layer_norm:
                x = functional.layer_norm(x, ones.shape, ones, eps=LAYER_NORM_EPSILON)
            x = self._activation(x)
        return x


class DiscreteCritics(Critics):
    """Sums over the actions replace samples (Christodoulou, 2019)."""

    def q(self, batch: Transitions) -> Tensor:
        return (self._of_every_action(batch.obs) * batch.action).sum(2)  # it is one-hot

    def value(self, obs: Obs, noise: Tensor | None = None) -> Tensor:
        p = self._actor.outputs(obs).detach().softmax(1)
        return (self._of_every_action(obs) * p).sum(2)

    def under_policy(self, obs: Obs, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Σ π min Q and Σ π log π"""
        log_p = self._actor.outputs(obs).log_softmax(1)
        p, q = log_p.exp(), self._of_every_action(obs).detach().amin(0)
        return (p * q).sum(1), (p * log_p).sum(1)

    def _of_every_action(self, obs: Obs) -> Tensor:
        """(2, N, A)"""
        weight, bias = self._stacks[-1]
        hidden = self._hidden(self._actor.io.features(self.module, obs))
        return torch.baddbmm(bias.unsqueeze(1), hidden, weight.mT)


class DiscreteCritic(BaseModel):
    """Two networks that read what `policy` reads, and give a Q for every action."""

    def __init__(self, policy: Any, layers: list[int]) -> None:
        extractor = policy.make_features_extractor()
        spaces = policy.observation_space, policy.action_space
        super().__init__(*spaces, features_extractor=extractor)
        shape = extractor.features_dim, int(policy.action_space.n), layers, policy.activation_fn
        self.qf0, self.qf1 = (nn.Sequential(*create_mlp(*shape)) for _ in range(2))
