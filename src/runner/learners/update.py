"""The update step of a learner, and the choice between its two implementations."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import torch
from torch import Tensor

from runner.config.schema import LearnerSettings
from runner.data.encoder import Encoder
from runner.envs.spaces import ObservationCodec
from runner.errors import InputError

# Multiply-adds for a batch through the actor, by the speeds in docs/devices.md.
_GPU_PAYS_FROM, _WITHOUT_GRAPHS_FROM = 2_000_000, 10_000_000
_MOST_BATCHES = 64  # in one draw


class Update(Protocol):
    """It is built with its source of batches, and trains the model's networks in place."""

    def run(self, rate: float, actor_share: float = 1.0) -> None:
        """One round of gradient steps at this learning rate. The actor gets that share of it."""

    def metrics(self) -> dict[str, Tensor]:
        """Scalars of the last gradient step."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class UpdatePath:
    description: str
    compiled: bool = False
    graphed: bool = False


def is_plain_mlp(settings: LearnerSettings, observations: ObservationCodec) -> bool:
    return settings.features_extractor_class is None and not observations.image_shapes


def is_small_mlp(settings: LearnerSettings, observations: ObservationCodec, graphed: bool) -> bool:
    """Whether the CPU is likely to train it faster than a GPU."""
    weights = sum(a * b for a, b in pairwise([observations.size, *settings.layers()]))
    limit = _GPU_PAYS_FROM if graphed else _WITHOUT_GRAPHS_FROM
    return is_plain_mlp(settings, observations) and settings.batch_size * weights < limit


def choose_path(settings: LearnerSettings, encoder: Encoder, *classes: type) -> UpdatePath:
    """`classes` are the algorithm's and the learner's."""
    plain, device = is_plain_mlp(settings, encoder.observations), encoder.device.type
    if device == "cuda":
        if obstacle := graph_obstacle(settings, *classes):
            return UpdatePath(f"torch, without CUDA graphs ({obstacle})")
        return UpdatePath("torch, replayed as CUDA graphs", graphed=True)
    obstacles = {
        "learner.fast=false": not settings.fast,
        "the compiled update is for the CPU": device != "cpu",
        "the compiled update does not cover CNNs or a custom features extractor": not plain,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            return UpdatePath(f"torch ({obstacle})")
    _check_numba()
    return UpdatePath("compiled", compiled=True)


def graph_obstacle(settings: LearnerSettings, *classes: type) -> str | None:
    """A replay runs no Python, so code is captured only if its own class says that it may be."""
    if not settings.cuda_graph:
        return "learner.cuda_graph=false"
    for each in classes:
        if not vars(each).get("capturable"):
            return f"{each.__name__} does not set capturable = True"
    return "a custom features extractor" if settings.features_extractor_class else None


def batches_at_once(updates: int, encoder: Encoder) -> int:
    """How many of a round's batches to draw together, which costs little more than drawing one.

    Images are the exception, and take room besides.
    """
    most = 1 if encoder.observations.image_shapes else _MOST_BATCHES
    return max(count for count in range(1, most + 1) if updates % count == 0)


@contextmanager
def training_mode(matters: bool, *modules: torch.nn.Module) -> Iterator[None]:
    """Gradients on, and dropout and batch normalisation too. Switching those takes time."""
    for module in modules if matters else ():
        module.train()
    try:
        with torch.enable_grad():
            yield
    finally:
        for module in modules if matters else ():
            module.eval()


def _check_numba() -> None:
    try:
        import numba

        cause = "NUMBA_DISABLE_JIT is set" if vars(numba.config)["DISABLE_JIT"] else None
    except (ImportError, OSError) as error:
        cause = str(error).splitlines()[0]
    if cause:
        raise InputError(
            f"The compiled update needs Numba, which cannot run here: {cause}. Put that right, "
            "or train several times more slowly with learner.fast=false."
        )
