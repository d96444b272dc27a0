"""Transitions as tensors on the run's device, ready for the networks."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from runner.devices.transfer import to_numpy
from runner.kernels.constants import ENDED, REWARD, TAIL, TERMINATED


class Obs(NamedTuple):
    vector: Tensor  # (N, D), normalised
    images: dict[str, Tensor]  # (N, C, H, W) uint8 each


class Transitions:
    """One packed row a transition, so that drawing a batch is a single gather.

    A row is: observation (D), action (A), next observation (D), terminated, ended, reward.
    The reward is the environment's only if the objective uses that, and otherwise zero.
    """

    def __init__(
        self, rows: Tensor, obs_size: int, images: dict[str, Tensor], next_images: dict[str, Tensor]
    ) -> None:
        self.rows = rows
        self.obs_size = obs_size
        self.images = images
        self.next_images = next_images

    def __len__(self) -> int:
        return self.rows.shape[0]

    @cached_property
    def shared_rows(self) -> np.ndarray:
        """On the CPU, the same memory as `rows`."""
        return to_numpy(self.rows)

    @cached_property
    def obs(self) -> Obs:
        return Obs(self.rows[:, : self.obs_size], self.images)

    @cached_property
    def action(self) -> Tensor:
        return self.rows[:, self.obs_size : TAIL - self.obs_size]

    @cached_property
    def obs_action(self) -> Tensor:
        return self.rows[:, : TAIL - self.obs_size]

    @cached_property
    def next_obs(self) -> Obs:
        return Obs(self.rows[:, TAIL - self.obs_size : TAIL], self.next_images)

    @cached_property
    def terminated(self) -> Tensor:
        return self.rows[:, TERMINATED]

    @cached_property
    def ended(self) -> Tensor:
        return self.rows[:, ENDED]

    @cached_property
    def reward(self) -> Tensor:
        return self.rows[:, REWARD]

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {
            "rows": self.rows,
            **{f"images/{key}": image for key, image in self.images.items()},
            **{f"next_images/{key}": image for key, image in self.next_images.items()},
        }

    def __getitem__(self, rows: slice | Tensor) -> "Transitions":
        return Transitions(
            self.rows[rows],
            self.obs_size,
            {key: image[rows] for key, image in self.images.items()},
            {key: image[rows] for key, image in self.next_images.items()},
        )

    def with_observations(self, now: Tensor, then: Tensor) -> "Transitions":
        """These (N, ·) vectors stand for the observations, images and all."""
        rows = torch.cat([now, self.action, then, self.rows[:, TAIL:]], dim=1)
        return Transitions(rows, now.shape[1], {}, {})

    def gather(self, source: "Transitions", rows: Tensor) -> None:
        """Overwrite these transitions with the given rows of `source`."""
        for name, tensor in self.tensors.items():
            torch.index_select(source.tensors[name], 0, source.places(name, rows), out=tensor)

    def places(self, name: str, rows: Tensor) -> Tensor:
        """Where the transitions `rows` are in the tensor `name`."""
        return rows

    def chunks(self) -> list["Transitions"]:
        """Pieces small enough for one pass of a network."""
        size = 256 if self.images else 8192
        return [self[first : first + size] for first in range(0, len(self), size)]


class Sampler:
    """Draws uniform batches into fixed tensors, with no help from the host."""

    def __init__(
        self, source: Transitions, filled: Tensor, batch: Transitions, generator: torch.Generator
    ) -> None:
        self.batch = batch
        self._source, self._filled, self._generator = source, filled, generator
        self._index = torch.zeros(len(batch), dtype=torch.int64, device=filled.device)

    def draw(self) -> Transitions:
        rows = self._index.random_(generator=self._generator).remainder_(self._filled)
        self.batch.gather(self._source, rows)
        return self.batch
