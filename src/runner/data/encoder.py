"""From the environment's arrays to normalised tensors on the device."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from runner.data.transitions import Obs, Transitions
from runner.devices.resolve import free_memory
from runner.devices.transfer import to_device, to_numpy
from runner.envs.pool import Step
from runner.envs.spaces import ActionCodec, ObservationCodec, Observations
from runner.errors import InputError
from runner.kernels.constants import ENDED, REWARD, TAIL, TERMINATED
from runner.nn.normaliser import Normaliser
from runner.nn.residual import Residual
from runner.system.memory import available_memory, format_bytes

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Encoder:
    """The learner's experience and the demonstrations both pass through here, and so agree."""

    observations: ObservationCodec
    actions: ActionCodec
    normaliser: Normaliser
    device: torch.device
    residual: Residual | None = None  # if the networks give and read those in place of actions

    def normalised(self, observations: Observations) -> np.ndarray:
        """(N, D) observation vectors, on the host."""
        mean, deviation = self._units
        return np.ascontiguousarray((self.observations.vector(observations) - mean) / deviation)

    def obs(self, observations: Observations) -> Obs:
        vector = to_device(self.normalised(observations), self.device)
        return Obs(vector, self.images(observations))

    def images(self, observations: Observations) -> dict[str, torch.Tensor]:
        images = self.observations.images(observations)
        return {key: to_device(batch, self.device) for key, batch in images.items()}

    def write(self, step: Step, rows: np.ndarray) -> None:
        """Fill the `rows` of a Transitions, on the host."""
        size = self.observations.size
        rows[:, :size] = self.normalised(step.observations)
        actions = self.actions.vector(step.actions)
        if residual := self._residual_on_host:
            actions = _on_arrays(residual.forward, rows[:, :size], actions)
        rows[:, size : TAIL - size] = actions
        rows[:, TAIL - size : TAIL] = self.normalised(step.next_observations)
        rows[:, TERMINATED], rows[:, ENDED] = step.terminated, step.ended
        rows[:, REWARD] = step.rewards

    def as_actions(self, observations: Observations, samples: np.ndarray) -> np.ndarray:
        """What an actor gave for those observations, for `ActionCodec.to_env`."""
        if not (residual := self._residual_on_host):
            return samples
        return _on_arrays(residual.undo, self.normalised(observations), samples)

    def allocate(self, count: int) -> Transitions:
        """Room for `count` transitions."""

        def images() -> dict[str, torch.Tensor]:
            return {
                key: torch.empty(count, *shape, dtype=torch.uint8, device=self.device)
                for key, shape in self.observations.image_shapes.items()
            }

        rows = torch.empty(count, self._row_size, device=self.device)
        return Transitions(rows, self.observations.size, images(), images())

    def check_room(self, count: int, what: str, remedy: str) -> None:
        pixels = sum(map(math.prod, self.observations.image_shapes.values()))
        needed = count * (4 * self._row_size + 2 * pixels)
        on_device = free_memory(self.device)
        free = available_memory() if on_device is None else on_device
        if needed > free:
            place = "memory" if on_device is None else f"memory on {self.device}"
            raise InputError(
                f"{what} of {count:,} transitions needs {format_bytes(needed)}, and the free "
                f"{place} is {format_bytes(free)}. {remedy}"
            )

    @property
    def _row_size(self) -> int:
        return 2 * self.observations.size + self.actions.size - TAIL

    @cached_property
    def _residual_on_host(self) -> Residual | None:
        return self.residual and Residual(self.residual.state_dict(), _CPU)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        return to_numpy(self.normaliser.mean), to_numpy(self.normaliser.deviation)


def _on_arrays(function: Callable[..., torch.Tensor], *arrays: np.ndarray) -> np.ndarray:
    return to_numpy(function(*(to_device(array, _CPU) for array in arrays)))
