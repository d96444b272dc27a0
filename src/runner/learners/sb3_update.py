"""SB3's own updates, fed from our buffers: the reference, and the way for any other network."""

from typing import Any

import torch
from stable_baselines3.common.logger import Logger
from torch import Tensor

from runner.devices.graphs import never_captured
from runner.learners.objective import Objective


class Sb3Update:
    _metric_names: tuple[str, ...]

    def __init__(
        self, model: Any, optimisers: list[torch.optim.Optimizer], objective: Objective
    ) -> None:
        """The actor's optimiser comes first."""
        self._model, self._optimisers = model, optimisers
        model.set_logger(Logger(folder=None, output_formats=[]))
        for optimiser in optimisers:
            never_captured(optimiser)
        zero_grad = optimisers[0].zero_grad

        # SB3 has no hook for a further loss. Its backward pass adds to what this leaves.
        def begin_gradients(set_to_none: bool = True) -> None:
            zero_grad(set_to_none)
            objective.add_actor_gradients(optimisers[0].param_groups[0]["params"])

        optimisers[0].zero_grad = begin_gradients  # type: ignore[method-assign]

    def _train(self, rate: float, *args: int) -> None:
        self._model.lr_schedule = lambda _: rate
        try:
            self._model.train(*args)
        except ValueError as error:
            if "to satisfy the constraint" not in str(error):  # how torch's distributions say it
                raise
            raise FloatingPointError("The policy's action distribution") from None
        self._model.policy.set_training_mode(False)

    def metrics(self) -> dict[str, Tensor]:
        logged, device = self._model.logger.name_to_value, self._model.device
        names = [f"train/{name}" for name in self._metric_names]
        return {name: torch.full((), float(logged[name]), device=device) for name in names}

    def state_dict(self) -> dict[str, Any]:
        return {"optimisers": [optimiser.state_dict() for optimiser in self._optimisers]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
