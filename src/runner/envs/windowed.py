"""Environments and recorded steps, seen through a Window. A step is then a whole chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import Observations, parts_by_key
from runner.envs.task import Task
from runner.envs.window import Frames, Window, pushed, where


def windowed_task(task: Task, history: int, chunk: int) -> Task:
    if history == chunk == 1:
        return task
    window = Window(history, chunk, task.observation_space, task.action_space)
    (observed, acted), probe = window.spaces(), task.probe
    if probe:
        ends = np.flatnonzero(np.append(probe.ended[:-1], True))
        probe = windows_of(probe, np.diff(ends, prepend=-1), window)[0]
    return replace(task, observation_space=observed, action_space=acted, probe=probe, window=window)


def windows_of(
    steps: Step, lengths: np.ndarray, window: Window, rows: Any = ...
) -> tuple[Step, np.ndarray]:
    """The transition that begins at each of `rows`, without a reward, and the row that it ends on.

    `lengths` are the episodes'. A chunk repeats its episode's last action from there on.
    """
    ends = lengths.cumsum()
    first, last = (each.repeat(lengths)[rows, None] for each in (ends - lengths, ends - 1))
    now, back = np.arange(ends[-1])[rows, None], np.arange(1 - window.history, 1)
    played = np.minimum(now + np.arange(window.chunk), last)
    end = played[:, -1]

    def frames(at: np.ndarray) -> Frames:
        seen = np.maximum(at + back, first)
        return {key: part[seen] for key, part in parts_by_key(steps.observations).items()}

    following = {key: part[end] for key, part in parts_by_key(steps.next_observations).items()}
    return Step(
        window.joined(frames(now)),
        window.chunks(steps.actions[played]),
        window.joined(pushed(frames(end[:, None]), following)),
        *(np.zeros(len(end)), steps.terminated[end], steps.ended[end]),
    ), end


class PoolWrapper(EnvPool):
    """A pool as training sees it. It borrows its environments."""

    def __init__(self, pool: EnvPool) -> None:
        self.pool = pool

    def __len__(self) -> int:
        return len(self.pool)

    @property
    def plain(self) -> EnvPool:
        return self.pool.plain

    def start(self, *seed_path: int) -> None:
        self.pool.start(*seed_path)

    def abandon(self) -> None:
        self.pool.abandon()

    def state(self) -> list[dict[str, Any]]:
        return self.pool.state()

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        return self.pool.restore(states, *seed_path)

    @property
    def beginning(self) -> list[bool]:
        return self.pool.beginning


class WindowedPool(PoolWrapper):
    """What is left of a chunk when its episode ends is dropped."""

    def __init__(self, pool: EnvPool, window: Window) -> None:
        super().__init__(pool)
        self._window, self._frames = window, Frames()
        self._shown: Observations | None = None

    def start(self, *seed_path: int) -> None:
        self.pool.start(*seed_path)
        self._shown = None

    @property
    def observations(self) -> Observations:
        if self._shown is None:
            begun = self._window.begun(self.pool.observations)
            self._frames = where(np.array(self.beginning), begun, self._frames or begun)
            self._shown = self._window.joined(self._frames)
        return self._shown

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        before, frames, rewards = self.observations, self._frames, np.zeros(len(self))
        plan, playing, singles = self._window.plan(actions).copy(), np.ones(len(self), bool), []
        taken = 0
        with self.pool.as_one_step():
            for time in range(self._window.chunk):
                last = self.pool.step(plan[:, time].copy(), playing if time else None)
                singles.append((last, playing))
                taken += self.pool.taken
                plan[playing, time] = last.actions[playing]
                frames = where(playing, pushed(frames, last.next_observations), frames)
                rewards[playing] += last.rewards[playing]
                if not (playing := ~last.ended).any():
                    break
        self.singles, self.taken = list(singles), taken
        self._frames, following = frames, self._window.joined(frames)
        self._shown = None if last.ended.any() else following
        return Step(before, self._window.chunks(plan), following, rewards, *last[4:])

    def abandon(self) -> None:
        self.pool.abandon()
        self._shown = None

    def state(self) -> list[dict[str, Any]]:
        return [
            state | {"frames": {key: part[row] for key, part in self._frames.items()}}
            for row, state in enumerate(self.pool.state())
        ]

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        self._shown, keys = None, states[0]["frames"]
        self._frames = {key: np.stack([state["frames"][key] for state in states]) for key in keys}
        return self.pool.restore(states, *seed_path)
