"""A ring of transitions on the device: SAC's replay, PPO's rollout, the demonstrations."""

from typing import Any

import numpy as np
import torch

from runner.data.encoder import Encoder
from runner.data.transitions import Sampler, Transitions
from runner.devices.transfer import to_device, to_numpy
from runner.envs.pool import Step


class Buffer:
    def __init__(self, encoder: Encoder, capacity: int) -> None:
        self.encoder = encoder
        self.storage = encoder.allocate(capacity)
        self.capacity = capacity
        self.position = 0
        self.size = 0
        # `size`, where an update can use it without the host.
        self.filled = torch.zeros((), dtype=torch.int64, device=encoder.device)
        # The host's own record, so that `termination_rate` reads nothing from the device.
        self._terminated = np.zeros(capacity, bool)
        self._terminal_rows: np.ndarray | None = None

    @property
    def termination_rate(self) -> float:
        return len(self.terminal_rows) / self.size

    @property
    def terminal_rows(self) -> np.ndarray:
        """It stays the same object until they change."""
        if self._terminal_rows is None:
            self._terminal_rows = np.flatnonzero(self._terminated[: self.size])
        return self._terminal_rows

    def add(self, step: Step) -> None:
        """A step must not run over the end of the ring."""
        self._store(step, slice(self.position, self.position + len(step.terminated)))
        self._move_on(step.terminated)

    def extend(self, transitions: Transitions, terminated: np.ndarray) -> None:
        """The same, for what is on the device already. The host needs its own `terminated`."""
        room = self.storage[self.position : self.position + len(terminated)]
        for name, tensor in room.tensors.items():
            tensor.copy_(transitions.tensors[name])
        self._move_on(terminated)

    def replace_newest(self, sources: torch.Tensor, on_host: np.ndarray) -> None:
        """The last step's rows become copies of those in `sources`. A copy ends its episode."""
        newest, end = self.newest(len(on_host)), self.position or self.capacity
        for tensor in newest.tensors.values():
            tensor.copy_(tensor[sources])
        newest.ended.masked_fill_(sources != torch.arange(len(sources), device=sources.device), 1)
        flags = self._terminated[end - len(on_host) : end]
        flags[:], self._terminal_rows = flags[on_host], None

    def _move_on(self, terminated: np.ndarray) -> None:
        end = self.position + len(terminated)
        flags = self._terminated[self.position : end]
        if np.count_nonzero(flags != terminated):
            flags[:], self._terminal_rows = terminated, None
        self.position = end % self.capacity
        if end > self.size:
            self._resize(end)

    def newest(self, count: int) -> Transitions:
        """A view of the transitions of the last `add`, which were that many."""
        end = self.position or self.capacity
        return self.storage[end - count : end]

    def clear(self) -> None:
        self.position, self._terminal_rows = 0, None
        self._terminated[:] = False
        self._resize(0)

    def sampler(self, batch: int | Transitions, generator: torch.Generator) -> Sampler:
        """`batch` is a size, or the transitions that each draw overwrites."""
        room = self.encoder.allocate(batch) if isinstance(batch, int) else batch
        return Sampler(self.storage, self.filled, room, generator)

    def state_dict(self) -> dict[str, Any]:
        return {"position": self.position, "filled": self.storage[: self.size].tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The capacity may have grown with total_steps, if the ring had not yet wrapped."""
        self._resize(len(state["filled"]["rows"]))
        for name, tensor in self.storage[: self.size].tensors.items():
            tensor.copy_(state["filled"][name])
        self.position = state["position"] if self.size == self.capacity else self.size
        self._terminated[: self.size] = to_numpy(self.storage.terminated[: self.size])
        self._terminal_rows = None

    def _store(self, step: Step, rows: slice) -> None:
        encoder, storage = self.encoder, self.storage
        if encoder.device.type == "cpu":
            encoder.write(step, storage.shared_rows[rows])
        else:
            staged = np.empty(storage.rows[rows].shape, np.float32)
            encoder.write(step, staged)
            storage.rows[rows] = to_device(staged, encoder.device)
        if storage.images:
            for stored, seen in (
                (storage.images, step.observations),
                (storage.next_images, step.next_observations),
            ):
                for key, image in encoder.images(seen).items():
                    stored[key][rows] = image

    def _resize(self, size: int) -> None:
        self.size = size
        self.filled.fill_(size)
