"""What a run gives to its learner and its algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from runner.data.encoder import Encoder
from runner.envs.task import Task


@dataclass(frozen=True)
class Setup:
    task: Task
    encoder: Encoder
    generator: torch.Generator  # for every random draw on the device
    n_envs: int
    total_steps: int
    pretrained: bool = False  # the actor starts from a saved policy
    reward: Mapping[str, Any] | None = None  # an earlier run's, as its checkpoint holds it
