"""What the training loop may ask of an algorithm."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from runner.envs.pool import EnvPool
from runner.learners.base import Learner


class Algorithm(ABC):
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.first_update = learner.first_update

    @property
    def steps(self) -> int:
        return self.learner.steps

    @abstractmethod
    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        """The smallest piece of training. A checkpoint can be taken between any two."""

    def metrics(self) -> dict[str, Tensor]:
        """Of the latest updates, causes before their effects."""
        return self.learner.metrics()

    def weights(self) -> dict[str, Tensor]:
        """What the algorithm learns, apart from the policy."""
        return {}

    def constants(self) -> dict[str, Any]:
        """The tensors that it uses and does not save, for the placement check."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self.learner.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
