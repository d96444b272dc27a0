"""The update step of a learner, and the choice among its implementations."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from torch import Tensor

from runner.config.schema import LearnerSettings
from runner.data.encoder import Encoder
from runner.data.transitions import Obs


class Update(Protocol):
    """It is built with its source of batches, and trains the model's networks in place."""

    def run(self, rate: float) -> None:
        """One round of gradient steps at this learning rate."""

    def actor_outputs(self, obs: Obs) -> Tensor:
        """(N, ·) parameters of the action distribution, by the quickest way that it knows."""

    def metrics(self) -> dict[str, Tensor]:
        """Scalars of the last gradient step."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class UpdatePath:
    name: Literal["fast", "sb3"]
    description: str
    graphed: bool = False


def choose_path(settings: LearnerSettings, encoder: Encoder, cuda_graph: bool) -> UpdatePath:
    custom = settings.features_extractor_class
    obstacles = {
        "learner.fast=false": not settings.fast,
        "the fast update does not cover a custom features extractor": custom,
        "the fast update does not cover CNNs": encoder.observations.image_shapes,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            return UpdatePath("sb3", f"SB3's own ({obstacle})")
    if cuda_graph and encoder.device.type == "cuda":
        return UpdatePath("fast", "fast, replayed as a CUDA graph", graphed=True)
    return UpdatePath("fast", "fast")
