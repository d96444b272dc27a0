"""The user's functions, which see every row of metrics and may end the run."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from runner.config.registry import import_name
from runner.devices.generators import own_generators
from runner.envs.episodic import Stream, derive_seed
from runner.errors import InputError

Callback = Callable[[dict[str, float]], object]


class Callbacks:
    def __init__(
        self, names: Sequence[str], given: Sequence[Callback], seed: int, device: torch.device
    ) -> None:
        self._functions = [*(import_name(name, "callbacks") for name in names), *given]
        self._seed, self._device = seed, device
        for function in self._functions:
            if not callable(function):
                raise InputError(
                    f"callbacks: {function!r} is no function. Give one that takes a dict."
                )

    def ask_to_stop(self, row: Mapping[str, float]) -> bool:
        """Call them all. What they draw from the global generators leaves training alone."""
        if not self._functions:
            return False
        seed = derive_seed(self._seed, Stream.CALLBACKS, int(row["step"]))
        with own_generators(seed, self._device):
            answers = [function(dict(row)) for function in self._functions]
        return any(answer is False or answer is np.False_ for answer in answers)
