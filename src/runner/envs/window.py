"""policy.history and policy.chunk, as a task whose observations and actions are several in one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from runner.envs.spaces import (
    WHOLE,
    ObservationCodec,
    Observations,
    Space,
    as_chw,
    categories,
    parts_by_key,
)
from runner.errors import InputError

Frames = dict[str, np.ndarray]  # (N, history, ·) for each part of the observation, oldest first


class Memory(NamedTuple):
    """What a policy carries from one step to the next, for N environments."""

    frames: Frames
    plan: np.ndarray  # (N, chunk, ·) actions,
    played: np.ndarray  # (N,) and how many of them are used up


@dataclass(frozen=True)
class Window:
    """Before an episode's start, its first observation repeats. It holds the task's own spaces."""

    history: int
    chunk: int
    observation_space: Space
    action_space: Space

    def spaces(self) -> tuple[Space, Space]:
        """The policy's. Images are stacked along their channels."""
        parts = {key: _repeated(part, self.history) for key, part in self._codec.parts.items()}
        for key, (channels, *size) in self._images.items():
            if channels * self.history >= min(size):
                raise InputError(
                    f"policy.history={self.history} gives images more channels than they have "
                    "pixels a side, which SB3 cannot read. Lower it."
                )
            parts[key] = spaces.Box(0, 255, (channels * self.history, *size), np.uint8)
        observed = spaces.Dict(list(parts.items())) if self._codec.is_dict else parts[WHOLE]
        return observed, _repeated(self.action_space, self.chunk)

    def begun(self, observations: Observations) -> Frames:
        parts = parts_by_key(observations).items()
        return {key: part[:, None].repeat(self.history, axis=1) for key, part in parts}

    def joined(self, frames: Frames) -> Observations:
        """As the policy takes them."""
        parts = {}
        for key, part in frames.items():
            if shape := self._images.get(key):
                images = as_chw(part.reshape(-1, *part.shape[2:]), shape)
                parts[key] = images.reshape(len(part), -1, *shape[1:])
            else:
                parts[key] = _as_one(part, self._codec.parts[key])
        return parts if self._codec.is_dict else parts[WHOLE]

    def chunks(self, actions: np.ndarray) -> np.ndarray:
        """From (N, chunk, ·) to the policy's form."""
        return _as_one(actions, self.action_space)

    def plan(self, chunks: np.ndarray) -> np.ndarray:
        """And back."""
        return chunks.reshape(len(chunks), self.chunk, *self.action_space.shape or ())

    def step(
        self,
        act: Callable[[Observations], np.ndarray],
        observations: Observations,
        memory: Memory | None,
        starts: np.ndarray,
    ) -> tuple[np.ndarray, Memory]:
        """One step's actions. `act` gives chunks, and `starts` (N,) marks new episodes."""
        frames = self.begun(observations)
        if memory is None:
            memory = Memory(frames, self.plan(act(self.joined(frames))), np.zeros(len(starts), int))
        else:
            frames = where(starts, frames, pushed(memory.frames, observations))
            plan, due = memory.plan, starts | (memory.played == self.chunk)
            if due.any():
                plan = _where(due, self.plan(act(self.joined(frames))), plan)
            memory = Memory(frames, plan, memory.played * ~due)
        actions = memory.plan[np.arange(len(starts)), memory.played]
        return actions, memory._replace(played=memory.played + 1)

    @cached_property
    def _codec(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space)

    @property
    def _images(self) -> dict[str, tuple[int, ...]]:
        return self._codec.image_shapes if self.history > 1 else {}


def pushed(frames: Frames, observations: Observations) -> Frames:
    newest = parts_by_key(observations)
    return {k: np.concatenate([v[:, 1:], newest[k][:, None]], axis=1) for k, v in frames.items()}


def where(rows: np.ndarray, these: Frames, others: Frames) -> Frames:
    return {key: _where(rows, these[key], others[key]) for key in others}


def _where(rows: np.ndarray, these: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(rows.reshape(-1, *[1] * (these.ndim - 1)), these, others)


def _repeated(space: Space, count: int) -> Space:
    """A Box gets a new first axis. SB3 takes the others with only one."""
    if count == 1:
        return space
    if isinstance(space, spaces.Box):
        low, high = (np.stack([bound] * count) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=space.dtype.type)
    if sizes := categories(space):
        return spaces.MultiDiscrete(sizes * count)
    return spaces.MultiBinary(count * int(np.prod(space.shape or ())))


def _as_one(values: np.ndarray, space: Space) -> np.ndarray:
    """From (N, count, ·) to values of `_repeated`."""
    if values.shape[1] == 1:
        return values[:, 0]
    return values if isinstance(space, spaces.Box) else values.reshape(len(values), -1)
