"""Features extractors as a user would write them."""

from typing import ClassVar

import gymnasium
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class Sound(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, width)
        self.linear = torch.nn.Linear(observation_space.shape[0], width)
        self.norm = torch.nn.LayerNorm(width)

    def forward(self, observations):
        return self.norm(self.linear(observations))


class Careless(Sound):
    def forward(self, observations):
        return super().forward(observations) * torch.ones(self.features_dim)


class Restless(Sound):
    """Its output drifts with a count that tracing does not see."""

    calls = 0

    def forward(self, observations):
        Restless.calls += 1
        return super().forward(observations) + Restless.calls % 7


class Choosy(Sound):
    def forward(self, observations):
        features = super().forward(observations)
        return features if observations.sum() > 0 else -features


class Watching(BaseFeaturesExtractor):
    """It takes anything but a Dict, and notes its space and what it is given."""

    spaces: ClassVar[list] = []
    inputs: ClassVar[list] = []

    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.linear = torch.nn.Linear(gymnasium.spaces.flatdim(observation_space), 4)
        Watching.spaces.append(observation_space)

    def forward(self, observations):
        Watching.inputs.append(observations.detach())
        return self.linear(observations.flatten(1))
