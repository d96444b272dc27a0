"""From the environment's arrays to normalised tensors on the device."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from runner.data.transitions import Obs, Transitions
from runner.devices.resolve import free_memory
from runner.devices.transfer import to_device
from runner.envs.pool import Step
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.envs.task import Observations
from runner.errors import InputError
from runner.nn.normaliser import Normaliser
from runner.system.memory import available_memory, format_bytes


@dataclass(frozen=True)
class Encoder:
    """The learner's experience and the demonstrations both pass through here, and so agree."""

    observations: ObservationCodec
    actions: ActionCodec
    normaliser: Normaliser
    device: torch.device

    def obs(self, observations: Observations) -> Obs:
        vector = to_device(self.observations.vector(observations), self.device)
        return Obs(self.normaliser(vector), self._images(observations))

    def transitions(self, step: Step) -> Transitions:
        columns = [
            self.observations.vector(step.observations),
            self.actions.vector(step.actions),
            self.observations.vector(step.next_observations),
            np.array([step.terminated, step.ended, step.rewards]).T,
        ]
        rows = to_device(np.concatenate(columns, axis=1, dtype=np.float32), self.device)
        mean, deviation = self._row_units
        return Transitions(
            rows.sub_(mean).div_(deviation),
            self.observations.size,
            self._images(step.observations),
            self._images(step.next_observations),
        )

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
        return 2 * self.observations.size + self.actions.size + 3

    @cached_property
    def _row_units(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A mean and a deviation that normalise a row's two observations and leave the rest."""
        mean, deviation = self.allocate(1), self.allocate(1)
        for row, neutral, values in (
            (mean, 0, self.normaliser.mean),
            (deviation, 1, self.normaliser.deviation),
        ):
            row.rows.fill_(neutral)
            row.obs.vector.copy_(values)
            row.next_obs.vector.copy_(values)
        return mean.rows, deviation.rows

    def _images(self, observations: Observations) -> dict[str, torch.Tensor]:
        images = self.observations.images(observations)
        return {key: to_device(batch, self.device) for key, batch in images.items()}
