"""One environment: its calls, checked and counted, and the state that outlives its episodes."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from runner.envs.factory import EnvFactory
from runner.envs.interface import checked_reset, checked_step
from runner.envs.kept_state import KeptState
from runner.envs.tally import Tally
from runner.envs.task import Task


class Stream(IntEnum):
    """The uses of a run's seed. None shares a random stream with another."""

    TRAINING = 0
    EVALUATION = 1
    PROBE = 2
    RECORDING = 3
    CALLBACKS = 4
    CHECKS = 5
    SELECTION = 6
    CLONING = 7
    ENCODER = 8


def derive_seed(*path: int) -> int:
    # 31 bits, because some simulators keep their seed in a C int.
    return int(np.random.SeedSequence(path).generate_state(1)[0]) >> 1


class Outcome(NamedTuple):
    observation: Any  # what the action led to
    reward: float  # NaN for None
    terminated: bool
    ended: bool  # terminated or truncated
    success: float  # 1 or 0 as `info` says, and NaN if it does not
    state_dicts: Any  # if the episode has ended


class EpisodicEnv:
    """Its first reset and its first step are checked against Gymnasium's interface.

    What outlives `reset` is kept through the `state_dict` of the environment and its wrappers.
    """

    def __init__(self, factory: EnvFactory, tally: Tally) -> None:
        self._factory, self._env, self._tally = factory, factory(), tally
        self._kept = KeptState(self._env)
        self._when_new: Any = None  # the state_dicts of a new environment
        self._was_reset = self._was_stepped = False
        self._gives_reward = True

    def describe(self) -> Task:
        return replace(self._factory.task_of(self._env), gives_reward=self._gives_reward)

    def identity(self) -> tuple[int, int]:
        return os.getpid(), id(self._env.unwrapped)

    def take_over(self, seed: int, state_dicts: Any) -> None:
        """Before another series of episodes. None is for the state of a new environment."""
        if self._kept and self._when_new is None:
            self.reset(seed)  # `state_dict` may read what only `reset` sets
            self._when_new = self.state_dicts()
        self._env.action_space.seed(seed)
        self._env.observation_space.seed(seed)
        self.load(state_dicts or self._when_new)

    def reset(self, seed: int) -> Any:
        answer = self._env.reset(seed=seed) if self._was_reset else checked_reset(self._env, seed)
        self._tally.resets += 1
        self._was_reset = True
        return _snapshot(answer[0])

    def step(self, action: np.ndarray) -> Outcome:
        if self._was_stepped:
            answer = self._env.step(_as_action(action))
        else:
            answer = checked_step(self._env, _as_action(action))
            self._was_stepped, self._gives_reward = True, answer[1] is not None
        self._tally.steps += 1
        observation, reward, terminated, truncated, info = answer
        ended = bool(terminated or truncated)
        reward = reward if isinstance(reward, float) else np.asarray(reward, dtype=float).item()
        kept = self.state_dicts() if ended else None
        return Outcome(
            _snapshot(observation), reward, bool(terminated), ended, _success(info), kept
        )

    def state_dicts(self) -> Any:
        return self._kept.read()

    def load(self, state_dicts: Any) -> None:
        self._kept.load(state_dicts)

    def close(self) -> None:
        self._env.close()


def _success(info: Any) -> float:
    flag = (
        info.get("is_success", info.get("success")) if info and isinstance(info, Mapping) else None
    )
    return math.nan if flag is None else float(np.all(flag))


def _as_action(action: np.ndarray) -> Any:
    """A copy, because some environments change their action in place."""
    if isinstance(action, np.generic):
        return action
    return action.copy() if action.ndim else action[()]


def _snapshot(observation: Any) -> Any:
    """A copy, because some environments write every observation into the same array."""
    if type(observation) is not np.ndarray and isinstance(
        observation, Mapping
    ):  # the first is quick
        return {key: np.array(value) for key, value in observation.items()}
    return np.array(observation)
