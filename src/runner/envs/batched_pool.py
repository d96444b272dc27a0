"""The copies of a batched simulator as a pool. They can only step all together."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.devices.transfer import to_device, to_numpy
from runner.envs.batched import Answer, Parts, Simulator
from runner.envs.episodic import derive_seed
from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import WHOLE, Observations
from runner.envs.tally import Tally


class BatchedPool(EnvPool):
    """Its rows are the first copies of the simulator, which may have more.

    A copy that spends a step on resetting is `idle` in it. Its row is no transition.
    """

    def __init__(self, factory: EnvFactory, size: int, tally: Tally | None = None) -> None:
        self.simulator = Simulator(factory, size, tally or Tally())
        self.copies = self.simulator.size
        self._size = min(size, self.copies)
        self._filled: Tensor | None = None

    def __len__(self) -> int:
        return self._size

    def first(self, count: int) -> "BatchedPool":
        part = copy.copy(self)
        part._size = min(count, self.copies)
        return part

    def start(self, *seed_path: int) -> None:
        self._path, self._series, self._starts = seed_path, object(), 0
        self._noted: dict[str, Any] | None = None
        self._fresh = np.ones(self._size, bool)
        self._shown: tuple[Any, Any] = None, None  # tensors, and the same on the host

    @property
    def is_lost(self) -> bool:
        return self.simulator.user is not self._series and self._noted is None and self._starts > 0

    @property
    def beginning(self) -> list[bool]:
        return self._fresh.tolist()

    @property
    def tensors(self) -> Parts:
        """What to act on next, in all the simulator's copies and on its device."""
        simulator = self.simulator
        if simulator.user is not self._series:
            simulator.reset(derive_seed(*self._path, self._starts))
            self._starts += self._noted is None
            if self._noted:
                simulator.load(self._noted)
            simulator.user = self._series
        if simulator.idle_on_host[: self._size].all():  # as when a time limit ends them together
            simulator.step(self._filler())
        return simulator.current

    @property
    def observations(self) -> Observations:
        return self._on_host(self.tensors)

    def step_tensors(self, actions: Tensor) -> Answer:
        simulator = self.simulator
        self.idle, self.idle_rows = simulator.idle_on_host[: self._size], simulator.idle
        self._noted, answer = None, simulator.step(actions)
        self._fresh = answer.host.ended[: self._size] | self.idle
        self.taken = self._size - int(np.count_nonzero(self.idle))
        return answer

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """Copies that are not `active` step too."""
        before = self.observations if active is None else self._on_host(self.simulator.current)
        sent = to_device(actions, torch.device("cpu"))
        if self._size < self.copies:
            sent = torch.cat([sent, self._filler()[self._size :].cpu()])
        successors, _, host = self.step_tensors(sent)
        rewards, terminated, _, successes, _ = (column[: self._size] for column in host)
        step = Step(
            before, actions, self._on_host(successors), rewards, terminated, self._fresh, successes
        )
        self.singles = [(step, ~self.idle)]
        return step

    def as_one_step(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def ask(self, method: str, *args: Any) -> Any:
        assert method == "describe"
        simulator = self.simulator
        on_gpu = simulator.device.type == "cuda"
        return replace(simulator.task, gives_reward=simulator.gives_reward, on_gpu=on_gpu)

    def note_state(self) -> None:
        if self.simulator.user is self._series:
            self._noted = self.simulator.state()

    def abandon(self) -> None:
        self._series, self._noted, self._fresh = object(), None, np.ones(self._size, bool)

    def state(self) -> list[dict[str, Any]]:
        own = {"starts": self._starts, "simulator": self._noted, "fresh": self._fresh}
        return [own, *({} for _ in range(self._size - 1))]

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        self.start(*seed_path)
        self._starts, self._noted = states[0]["starts"], states[0]["simulator"]
        if self._noted:
            self._fresh = np.asarray(states[0]["fresh"])
        return bool(self._noted) or not self._starts

    def close(self) -> None:
        self.simulator.close()

    def _on_host(self, parts: Any) -> Any:
        if parts is not self._shown[0]:
            arrays: Any = {key: to_numpy(part[: self._size]) for key, part in parts.items()}
            self._shown = parts, arrays.get(WHOLE, arrays)
        return self._shown[1]

    def _filler(self) -> Tensor:
        """Actions for copies whose steps nobody reads: the middle of a Box, or the first choice."""
        space: Any = self.simulator.task.action_space
        if self._filled is None:
            one = (space.low + space.high) / 2 if hasattr(space, "low") else 0
            values = np.broadcast_to(np.asarray(one, space.dtype), (self.copies, *space.shape))
            self._filled = to_device(values, self.simulator.device)
        return self._filled
