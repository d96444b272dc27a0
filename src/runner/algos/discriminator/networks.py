"""The discriminators' networks. A high logit means "the expert did this"."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor, nn

from runner.config.schema import Activation, Layers, Section
from runner.data.encoder import Encoder
from runner.data.transitions import Obs, Transitions
from runner.kernels.constants import ABSORBING_FLAG
from runner.nn.flat import ACTIVATIONS
from runner.policy.policy import Policy

# An action that the present policy would never take, an old one from the replay buffer for
# instance, must not swamp AIRL's logit.
_LEAST_LOG_PROB_PER_DIMENSION = -5.0
IMAGE_FEATURES = 64

# A network's inputs: vectors (N, · + 1) that end in the flag, and images (N, C, H, W) in [0, 1].
Inputs = list[Tensor]


class Shape(Section, extra="ignore"):
    net_arch: Layers
    activation_fn: Activation


class Scorer(nn.Module):
    """One number from a vector and any images: a CNN for each image, then an MLP."""

    def __init__(self, size: int, image_shapes: list[tuple[int, ...]], settings: Shape) -> None:
        super().__init__()
        self.cnns = nn.ModuleList(
            NatureCNN(spaces.Box(0, 255, shape, np.uint8), IMAGE_FEATURES) for shape in image_shapes
        )
        widths = [size + 1 + IMAGE_FEATURES * len(image_shapes), *settings.net_arch]
        activation = ACTIVATIONS[settings.activation_fn]
        hidden = [
            module for pair in pairwise(widths) for module in (nn.Linear(*pair), activation())
        ]
        self.mlp = nn.Sequential(*hidden, nn.Linear(widths[-1], 1))

    def forward(self, inputs: Inputs) -> Tensor:
        vector, *images = inputs
        features = [cnn(image) for cnn, image in zip(self.cnns, images, strict=True)]
        return self.mlp(torch.cat([vector, *features], dim=1))[:, 0]


def as_inputs(vectors: list[Tensor], *observations: Obs) -> Inputs:
    images = [image / 255 for obs in observations for image in obs.images.values()]
    return [nn.functional.pad(torch.cat(vectors, dim=1), (0, 1)), *images]


def absorb(inputs: Inputs, rows: Tensor) -> Inputs:
    """`inputs` with the absorbing state in the rows where the boolean `rows` holds."""
    replaced = [x.masked_fill(rows.view(-1, *[1] * (x.dim() - 1)), 0) for x in inputs]
    for x in replaced:
        if x.dim() == 2:
            x[:, -1].masked_fill_(rows, ABSORBING_FLAG)
    return replaced


class Network(nn.Module, ABC):
    """logit = network(inputs(batch)) + offset(batch)"""

    @abstractmethod
    def inputs(self, batch: Transitions) -> Inputs: ...

    def offset(self, batch: Transitions) -> Tensor:
        return torch.zeros_like(batch.terminated)


class GailNetwork(Network):
    """Of (s, a) (Ho and Ermon, 2016), or without actions of (s, s') (Torabi et al., 2018)."""

    def __init__(self, encoder: Encoder, settings: Shape, state_only: bool) -> None:
        super().__init__()
        self._state_only = state_only
        codec = encoder.observations
        size = codec.size + (codec.size if state_only else encoder.actions.size)
        shapes = list(codec.image_shapes.values()) * (2 if state_only else 1)
        self.scorer = Scorer(size, shapes, settings)

    def vectors(self, batch: Transitions) -> list[Tensor]:
        if self._state_only:
            return [batch.obs.vector, batch.next_obs.vector]
        return [batch.obs_action]

    def inputs(self, batch: Transitions) -> Inputs:
        observations = (batch.obs, batch.next_obs) if self._state_only else (batch.obs,)
        return as_inputs(self.vectors(batch), *observations)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.scorer(inputs)


class AirlNetwork(Network):
    """f = g(s, a) + γ h(s') − h(s), and the logit is f − α log π(a|s) (Fu et al., 2018).

    α is the learner's temperature, which is 1 in the paper. With `state_only`, g reads s alone,
    which keeps the dynamics out of it.
    """

    def __init__(
        self,
        policy: Policy,
        encoder: Encoder,
        gamma: float,
        settings: Shape,
        absorbing: bool,
        state_only: bool,
        temperature: Callable[[], Tensor | float],
    ) -> None:
        super().__init__()
        self._absorbing, self._state_only, self._temperature = absorbing, state_only, temperature
        self._log_prob, self._gamma = policy.actor.log_prob, gamma
        codec, action_size = encoder.observations, encoder.actions.size
        self._least_log_prob = _LEAST_LOG_PROB_PER_DIMENSION * action_size
        shapes = list(codec.image_shapes.values())
        self.reward = Scorer(codec.size + action_size * (not state_only), shapes, settings)
        self.potential = Scorer(codec.size, shapes, settings)

    def inputs(self, batch: Transitions) -> Inputs:
        following = as_inputs([batch.next_obs.vector], batch.next_obs)
        return [
            *as_inputs([batch.obs.vector if self._state_only else batch.obs_action], batch.obs),
            *as_inputs([batch.obs.vector], batch.obs),
            *absorb(following, batch.terminated > 0),
        ]

    def forward(self, inputs: Inputs) -> Tensor:
        size = len(inputs) // 3
        pair, state, following = inputs[:size], inputs[size:-size], inputs[-size:]
        later = self.potential(following)
        if not self._absorbing:  # nothing follows a termination, which the flag marks
            later = later * (1 - following[0][:, -1].detach() / ABSORBING_FLAG)
        return self.reward(pair) + self._gamma * later - self.potential(state)

    @torch.no_grad()
    def offset(self, batch: Transitions) -> Tensor:
        return -self._temperature() * self._log_prob(batch).clamp(min=self._least_log_prob)
