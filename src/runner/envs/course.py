"""Where one environment stands in its series of episodes.

Every episode has a seed of its own, so that seed and actions describe the whole state. Pickling
would be simpler, but it loses a MuJoCo environment's state without a word.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.envs.spaces import parts_by_key

# Longer episodes are not remembered, which keeps memory flat and restoring quick.
LONGEST_REPLAY = 100_000


@dataclass
class Course:
    number: int = 0  # of the episode that is under way, or that is next
    carried: Any = None  # the state_dicts that it begins with; None are a new environment's
    first: Any = None  # its observations; None until it has begun
    current: Any = None
    actions: list[np.ndarray] = field(default_factory=list)
    length: int = 0
    last: Any = None  # action
    noted: Any = None  # the state_dicts as they are now, if they have been asked for

    def add(self, action: np.ndarray, observation: Any) -> None:
        if self.length < LONGEST_REPLAY:
            self.actions.append(action)
        self.last, self.current, self.noted = action, observation, None
        self.length += 1

    def following(self, state_dicts: Any = None) -> "Course":
        """The next episode's."""
        return Course(self.number + 1, state_dicts or self.noted or self.carried)

    def state(self) -> dict[str, Any]:
        state = {"episode": self.number, "before_reset": self.carried}
        if self.first is None:
            return state
        return state | {
            "actions": None
            if self.length > LONGEST_REPLAY
            else np.array(self.actions[: self.length]),
            "first_sha256": _digest(self.first),
            "observation_sha256": _digest(self.current),
            "state_dicts": self.noted,
        }


def matches(observation: Any, digest: str | None) -> bool:
    """Older checkpoints lack one, or took a Dict's parts in the environment's own order."""
    return digest in (None, _digest(observation), _digest(observation, list))


def _digest(observation: Any, order: Callable[[Any], list[str]] = sorted) -> str:
    parts = parts_by_key(observation)
    return hashlib.sha256(b"".join(parts[key].tobytes() for key in order(parts))).hexdigest()
