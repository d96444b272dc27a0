"""One environment that resets itself, and can be put back where it was in mid-episode."""

import copy
import hashlib
import math
import os
import sys
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from runner.config.plain import from_plain, to_plain
from runner.envs.factory import EnvFactory
from runner.envs.interface import check_interface, layers_of
from runner.envs.spaces import parts_by_key
from runner.envs.task import Task

# Longer episodes are not remembered, which keeps memory flat and restoring quick.
LONGEST_REPLAY = 100_000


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


def derive_seed(*path: int) -> int:
    # 31 bits, because some simulators keep their seed in a C int.
    return int(np.random.SeedSequence(path).generate_state(1)[0]) >> 1


class Outcome(NamedTuple):
    observation: Any  # what the action led to, even if the episode ended there
    reward: float  # NaN for None
    terminated: bool
    ended: bool  # terminated or truncated
    current: Any  # what to act on next: after an end, the new episode's first observation
    success: float  # 1 or 0 as `info` says, and NaN if it does not


class EpisodicEnv:
    """Every episode has a seed of its own, so that seed and actions describe the whole state.

    Pickling would be simpler, but it loses a MuJoCo environment's state without a word. What
    outlives `reset` is kept through the `state_dict` of the environment and its wrappers.
    """

    def __init__(self, factory: EnvFactory) -> None:
        self._factory, self._env = factory, factory()
        savers = (layer for layer in layers_of(self._env)[::-1] if hasattr(layer, "state_dict"))
        self._stateful = [layer for layer in savers if hasattr(layer, "load_state_dict")]
        self._path: tuple[int, ...] = ()
        self._episode = 0
        self._actions: list[np.ndarray] | None = []
        self._first = self._current = None  # the episode's observations
        self._when_new: list[Any] | None = None  # the state_dicts of a new environment,
        self._before_reset: list[Any] = []  # and those that this episode began with

    def describe(self) -> Task:
        return self._factory.task_of(self._env)

    def identity(self) -> tuple[int, int]:
        return os.getpid(), id(self._env.unwrapped)

    def check(self, seed: int) -> bool:
        gives_reward = check_interface(self._env, seed)
        self._when_new = self._state_dicts()
        _stored(self._when_new)
        return gives_reward

    def start(self, path: tuple[int, ...]) -> Any:
        """Begin the series of episodes that `path` seeds, with the state of a new environment."""
        self._follow(path)
        self._load(self._when_new)
        return self._begin(0)

    def step(self, action: np.ndarray) -> Outcome:
        observation, reward, terminated, truncated, info = self._env.step(_as_action(action))
        self._current = observation = _snapshot(observation)
        ended = bool(terminated or truncated)
        if ended:
            self._begin(self._episode + 1)
        elif self._actions is not None and len(self._actions) < LONGEST_REPLAY:
            self._actions.append(action)
        else:
            self._actions = None
        reward = np.asarray(reward, dtype=float).item()
        return Outcome(observation, reward, bool(terminated), ended, self._current, _success(info))

    def state(self) -> dict[str, Any]:
        return {
            "episode": self._episode,
            "actions": None if self._actions is None else np.array(self._actions),
            "first_sha256": _digest(self._first),
            "observation_sha256": _digest(self._current),
            "before_reset": _stored(self._before_reset),
            "state_dicts": _stored(self._state_dicts()),
        }

    def restore(self, path: tuple[int, ...], state: Mapping[str, Any]) -> tuple[Any, bool]:
        """Replay the episode. Returns the observation, and whether it is the saved one."""
        self._follow(path)
        episode, actions = state["episode"], state["actions"]
        if actions is not None:
            self._load(from_plain(state.get("before_reset")))
            first = self._begin(episode)
            # Actions that were chosen for another start could harm a real machine.
            exact = "first_sha256" not in state or _matches(first, state["first_sha256"])
            for action in np.asarray(actions) if exact else ():
                self.step(action)
            exact &= self._episode == episode
            exact &= _matches(self._current, state["observation_sha256"])
            if exact:
                self._load(from_plain(state.get("state_dicts")))
            if exact or not len(actions):
                return self._current, exact
        self._load(from_plain(state.get("state_dicts")))
        return self._begin(episode + 1), False

    def close(self) -> None:
        self._env.close()

    def _follow(self, path: tuple[int, ...]) -> None:
        self._path, seed = path, derive_seed(*path, 0)
        if self._stateful and self._when_new is None:
            self._env.reset(seed=seed)  # `state_dict` may read what only `reset` sets
            self._when_new = self._state_dicts()
        self._env.action_space.seed(seed)
        self._env.observation_space.seed(seed)

    def _begin(self, episode: int) -> Any:
        self._episode, self._actions, self._before_reset = episode, [], self._state_dicts()
        seed = derive_seed(*self._path, episode)
        self._first = self._current = _snapshot(self._env.reset(seed=seed)[0])
        return self._current

    def _state_dicts(self) -> list[Any]:
        return [copy.deepcopy(layer.state_dict()) for layer in self._stateful]

    def _load(self, state_dicts: list[Any] | None) -> None:
        """A checkpoint from before the environment had a `state_dict` holds none."""
        for layer, state_dict in zip(self._stateful, state_dicts or (), strict=False):
            layer.load_state_dict(copy.deepcopy(state_dict))


def _stored(state_dicts: list[Any]) -> Any:
    torch = sys.modules.get("torch")  # an environment's own process does without it
    return to_plain(state_dicts, "The environment's state_dict", (torch.Tensor,) if torch else ())


def _success(info: Any) -> float:
    flag = (
        info.get("is_success", info.get("success")) if info and isinstance(info, Mapping) else None
    )
    return math.nan if flag is None else float(np.all(flag))


def _as_action(action: np.ndarray) -> Any:
    """A copy, because some environments change their action in place."""
    return action.copy() if action.ndim else action[()]


def _snapshot(observation: Any) -> Any:
    """A copy, because some environments write every observation into the same array."""
    if isinstance(observation, Mapping):
        return {key: np.array(value) for key, value in observation.items()}
    return np.array(observation)


def _digest(observation: Any, order: Callable[[Any], list[str]] = sorted) -> str:
    parts = parts_by_key(observation)
    return hashlib.sha256(b"".join(parts[key].tobytes() for key in order(parts))).hexdigest()


def _matches(observation: Any, digest: str) -> bool:
    """Older checkpoints took a Dict's parts in the order that the environment gave them."""
    return digest in (_digest(observation), _digest(observation, list))
