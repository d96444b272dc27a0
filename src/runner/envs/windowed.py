"""Environments and recorded steps, seen through a Window. A step is then a whole chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import parts_by_key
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


class WindowedPool(EnvPool):
    """It is for training, and borrows its environments. What is left of a chunk when its episode
    ends is dropped."""

    def __init__(self, pool: EnvPool, window: Window) -> None:
        self._pool, self._window = pool, window

    def __len__(self) -> int:
        return len(self._pool)

    @property
    def plain(self) -> EnvPool:
        return self._pool

    def start(self, *seed_path: int) -> None:
        self._pool.start(*seed_path)
        self._show(self._window.begun(self._pool.observations))

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        frames, rewards, before = self._frames, np.zeros(len(self)), self.observations
        playing, self.taken = np.ones(len(self), bool), 0
        for each in self._window.plan(actions).swapaxes(0, 1):
            last = self._pool.step(each, playing)
            frames = where(playing, pushed(frames, last.next_observations), frames)
            rewards[playing] += last.rewards[playing]
            self.taken += int(playing.sum())
            if not (playing := ~last.ended).any():
                break
        self._show(where(last.ended, self._window.begun(self._pool.observations), frames))
        following = self._window.joined(frames)
        return Step(before, actions, following, rewards, *last[4:])

    def state(self) -> list[dict[str, Any]]:
        return [
            state | {"frames": {key: part[row] for key, part in self._frames.items()}}
            for row, state in enumerate(self._pool.state())
        ]

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        exact = self._pool.restore(states, *seed_path)
        begun = self._window.begun(self._pool.observations)
        stored = {key: np.stack([state["frames"][key] for state in states]) for key in begun}
        self._show(where(self._pool.restored, stored, begun))
        return exact

    def _show(self, frames: Frames) -> None:
        self._frames, self.observations = frames, self._window.joined(frames)
        self.just_reset = self._pool.just_reset
