"""One environment that resets itself, and can be put back where it was in mid-episode."""

import hashlib
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from runner.envs.factory import EnvFactory

# Longer episodes are not remembered, which keeps memory flat and restoring quick.
LONGEST_REPLAY = 100_000


class Stream(IntEnum):
    """The uses of a run's seed. None shares a random stream with another."""

    TRAINING = 0
    EVALUATION = 1
    PROBE = 2
    RECORDING = 3
    CALLBACKS = 4


def derive_seed(*path: int) -> int:
    # 31 bits, because some simulators keep their seed in a C int.
    return int(np.random.SeedSequence(path).generate_state(1)[0]) >> 1


class Outcome(NamedTuple):
    observation: Any  # what the action led to, even if the episode ended there
    reward: float
    terminated: bool
    ended: bool  # terminated or truncated
    current: Any  # what to act on next: after an end, the new episode's first observation


class EpisodicEnv:
    """Every episode has a seed of its own, so that seed and actions describe the whole state.

    Pickling would be simpler, but it loses a MuJoCo environment's state without a word.
    """

    def __init__(self, factory: EnvFactory) -> None:
        self._env = factory()
        self._path: tuple[int, ...] = ()
        self._episode = 0
        self._actions: list[np.ndarray] | None = []
        self._current: Any = None

    def start(self, path: tuple[int, ...], episode: int = 0) -> Any:
        """Begin an episode of the series that `path` seeds."""
        self._path, self._episode, self._actions = path, episode, []
        seed = derive_seed(*path, episode)
        if episode == 0:
            self._env.action_space.seed(seed)
            self._env.observation_space.seed(seed)
        self._current = _snapshot(self._env.reset(seed=seed)[0])
        return self._current

    def step(self, action: np.ndarray) -> Outcome:
        observation, reward, terminated, truncated, _ = self._env.step(_as_action(action))
        self._current = observation = _snapshot(observation)
        ended = bool(terminated or truncated)
        if ended:
            self.start(self._path, self._episode + 1)
        elif self._actions is not None and len(self._actions) < LONGEST_REPLAY:
            self._actions.append(action)
        else:
            self._actions = None
        reward = np.asarray(reward, dtype=float).item()
        return Outcome(observation, reward, bool(terminated), ended, self._current)

    def state(self) -> dict[str, Any]:
        return {
            "episode": self._episode,
            "actions": None if self._actions is None else np.array(self._actions),
            "observation_sha256": _digest(self._current),
        }

    def restore(self, state: Mapping[str, Any]) -> tuple[Any, bool]:
        """Replay the episode. Returns the observation, and whether it is the saved one."""
        episode, actions = state["episode"], state["actions"]
        if actions is not None:
            self.start(self._path, episode)
            for action in np.asarray(actions):
                self.step(action)
            if self._episode == episode and _digest(self._current) == state["observation_sha256"]:
                return self._current, True
        return self.start(self._path, episode + 1), False

    def close(self) -> None:
        self._env.close()


def _as_action(action: np.ndarray) -> Any:
    """A copy, because some environments change their action in place."""
    return action.copy() if action.ndim else action[()]


def _snapshot(observation: Any) -> Any:
    """A copy, because some environments write every observation into the same array."""
    if isinstance(observation, Mapping):
        return {key: np.array(value) for key, value in observation.items()}
    return np.array(observation)


def _digest(observation: Any) -> str:
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
