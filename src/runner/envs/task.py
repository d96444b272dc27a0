"""What the rest of the package needs to know about an environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

# A batch of observations in the environment's own form: one array, or one a key of a Dict space.
Observations = np.ndarray | dict[str, np.ndarray]


@dataclass(frozen=True)
class Task:
    name: str
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    max_episode_steps: int | None
    fingerprint: str | None = None  # of an environment function, whose name says nothing
    gives_reward: bool = True  # False once a step has given None
