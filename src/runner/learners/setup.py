"""What a run gives to its learner and its algorithm."""

from dataclasses import dataclass

import torch

from runner.data.encoder import Encoder


@dataclass(frozen=True)
class Setup:
    encoder: Encoder
    generator: torch.Generator  # for every random draw on the device
    n_envs: int
    total_steps: int
