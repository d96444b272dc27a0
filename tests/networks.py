"""Features extractors as a user would write them."""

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
