"""How far a robot's actions may go, and how fast they may change."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Limits:
    """Each is in the environment's units, and has the shape of one action."""

    low: np.ndarray
    high: np.ndarray
    change: np.ndarray  # from one action to the next
    first_low: np.ndarray  # of an episode's first action, which has none before it
    first_high: np.ndarray

    def applied(self, actions: np.ndarray, last: np.ndarray) -> np.ndarray:
        """To (N, ·) actions. A row of `last` is NaN where an episode begins."""
        begins = np.isnan(last)
        low = np.where(begins, self.first_low, last - self.change)
        high = np.where(begins, self.first_high, last + self.change)
        return actions.clip(low, high).clip(self.low, self.high).astype(actions.dtype)

    def described(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name).tolist() for each in fields(self)}

    @classmethod
    def from_description(cls, values: dict[str, Any]) -> "Limits":
        return cls(**{name: np.array(value, float) for name, value in values.items()})

    def __str__(self) -> str:
        low, high, change, first_low, first_high = (
            "[" + ", ".join(f"{x:.4g}" for x in np.ravel(each)) + "]"
            for each in vars(self).values()
        )
        return (
            f"Actions stay between {low} and {high}, and change by at most {change} a step. An "
            f"episode's first lies between {first_low} and {first_high}."
        )
