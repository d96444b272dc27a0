"""What the environment says about a file, by its step limit and the probe's random steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.demos.evidence.models import Effects, Features, Rows, features_of, sample
from runner.envs.spaces import WHOLE, ActionCodec
from runner.envs.task import Task

_LEAST_STEPS = 50  # of a probe that says what an action does


class Environment:
    def __init__(self, task: Task | None) -> None:
        self._task: Any = task
        self._probe = probe = task.probe if task else None
        self.limit = task.max_episode_steps if task else None
        # Of the probe's episodes: the shortest that terminated, and the longest with no truncation.
        self.shortest = self.longest = 0
        if probe:
            ends = np.flatnonzero(np.r_[probe.ended[:-1], True])
            lengths, cut = np.diff(ends, prepend=-1), (probe.ended & ~probe.terminated)[ends]
            self.shortest = min(lengths[probe.terminated[ends]], default=0)
            self.longest = max(lengths[~cut], default=0)
            if cut.any() and lengths[cut].min() == lengths.max():  # it may have a clock of its own
                self.limit = int(lengths.max())

    def steps_like(self, parts: Mapping[str, np.ndarray]) -> tuple[Rows, Rows] | None:
        """The probe's observations and next ones, if it has parts of these names and sizes."""
        if not self._probe:
            return None
        now, then = self._probe.observations, self._probe.next_observations
        keys = [WHOLE] if WHOLE in now and len(parts) == 1 else list(parts)
        if [key in now and now[key][0].size for key in keys] != [v[0].size for v in parts.values()]:
            return None
        return [now[key] for key in keys], [then[key] for key in keys]

    def misfits(self, key: str, readings: list[tuple[Any, Any]]) -> np.ndarray:
        """(N, 2) how badly each pair of states and actions, or None, goes with the environment.

        The first figure is with the actions, in whichever row they stand, and the second without.
        """
        misfits = np.zeros((len(readings), 2))
        if not (known := self._effects({key: readings[0][0]})):
            return misfits
        effects, features = known
        for row, (states, actions) in zip(misfits, readings, strict=True):
            if count := min(2000, len(states), len(states if actions is None else actions)) - 1:
                steps = features([states[:count]]), features([states[1 : count + 1]])
                row[:] = effects.misfit(*steps, None)
                if actions is not None:
                    row[0] = min(effects.misfit(*steps, actions[by : count + by]) for by in (0, 1))
        return misfits

    def shift(self, parts: Mapping[str, np.ndarray], actions: np.ndarray, e: np.recarray) -> int:
        """1 if the following row's action explains each step of the episodes `e`, −1 if that of
        the row before does, and 0 if the row's own does or the steps cannot tell."""
        parts = {k: v for k, v in parts.items() if self._probe and k in self._probe.observations}
        if not (known := parts and self._effects(parts)):
            return 0
        (effects, features), inner = known, np.maximum(e.length - 2, 0).cumsum()
        steps = sample(range(inner[-1]))  # those with a row on either side
        episode = np.searchsorted(inner, steps, "right")
        steps += 1 - np.r_[0, inner][episode]
        frames, rows = e.frame[episode] + steps, e.start[episode] + steps
        now, then = (features([*parts.values()], frames + by) for by in (0, 1))
        return effects.shift(now, then, [actions[rows + by] for by in (-1, 0, 1)])

    def _effects(self, parts: Mapping[str, np.ndarray]) -> tuple[Effects, Features] | None:
        steps = self.steps_like(parts)
        if not (self._probe and steps) or len(self._probe.actions) < _LEAST_STEPS:
            return None
        if not (features := features_of(steps[0])):
            return None
        now, then = map(features, steps)
        return Effects(
            now, then, self._probe.actions, ActionCodec(self._task.action_space)
        ), features
