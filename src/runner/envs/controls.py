"""Actions that come from outside: what a user's function returns, and what keys stand for."""

import copy
import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.envs.factory import Env
from runner.envs.pool import take
from runner.envs.spaces import Observations, Space
from runner.errors import InputError

log = logging.getLogger(__name__)

IDLE = "none"  # stands for no key at all

_THREE_WAYS = {IDLE: 1, "left": 0, "right": 2}
# The walker has two keys for each joint: hip and knee of one leg, then of the other.
_WALKER = dict(zip("qwasopkl", np.kron(np.eye(4), [[1], [-1]]).tolist(), strict=True))
# By the environment's class, and whether its actions are continuous.
_KEYS: dict[tuple[str, bool], dict[str, Any]] = {
    ("CartPoleEnv", False): {"left": 0, "right": 1},
    ("AcrobotEnv", False): _THREE_WAYS,
    ("MountainCarEnv", False): _THREE_WAYS,
    ("Continuous_MountainCarEnv", True): {IDLE: 0, "left": -1, "right": 1},
    ("PendulumEnv", True): {IDLE: 0, "left": 2, "right": -2},
    ("LunarLander", False): {IDLE: 0, "left": 1, "up": 2, "right": 3},
    ("LunarLander", True): {IDLE: [0, 0], "left": [0, -1], "up": [1, 0], "right": [0, 1]},
    ("BipedalWalker", True): {IDLE: [0, 0, 0, 0], **_WALKER},
    ("CarRacing", False): {IDLE: 0, "right": 1, "left": 2, "up": 3, "down": 4},
    ("CarRacing", True): {
        IDLE: [0, 0, 0],
        "left": [-1, 0, 0],
        "right": [1, 0, 0],
        "up": [0, 1, 0],
        "down": [0, 0, 0.8],
    },
}


class KeyMap:
    """The action of each key, by pygame's name for it. By default, those of a known task."""

    def __init__(self, env: Env, name: str, given: Mapping[Any, Any] | None) -> None:
        space = env.action_space
        kinds = ((k.__name__, isinstance(space, spaces.Box)) for k in type(env.unwrapped).__mro__)
        keys = given or next((_KEYS[kind] for kind in kinds if kind in _KEYS), {})
        self.actions = {str(key).lower(): _as_action(value, space) for key, value in keys.items()}
        if not self.actions.keys() - {IDLE}:
            raise InputError(
                f"There are no keys for {name}. Give each key an action of {space}, as in "
                f"'keys={{left:ACTION,right:ACTION,{IDLE}:ACTION}}'."
            )
        for (key, action), value in zip(self.actions.items(), keys.values(), strict=False):
            if action is None or not space.contains(action):
                raise InputError(
                    f"The key '{key}' stands for {value}, which is no action of {space}. "
                    "Give each key one with 'keys={KEY:ACTION,...}'."
                )
        self.idle = self.actions.pop(IDLE, None)

    def action(self, held: Iterable[str]) -> Any:
        """Each key in turn sets the numbers in which its action differs from the idle one."""
        action: Any = self.idle
        for own in (self.actions[key] for key in held if key in self.actions):
            action = own if self.idle is None else np.where(own != self.idle, own, action)
        return action


class FunctionActor:
    """An `Actor` from a function that takes a single observation. `name` is as the user set it."""

    def __init__(self, function: Any, name: str, space: Space) -> None:
        try:
            inspect.signature(function).bind("observation")
        except TypeError as error:
            raise InputError(
                f"{name} cannot be called with one observation ({error}). "
                "Name a function that takes an observation and returns an action."
            ) from None
        self._function, self._name, self._space, self._warned = function, name, space, False

    def __call__(self, observations: Observations) -> np.ndarray:
        first = (
            next(iter(observations.values())) if isinstance(observations, dict) else observations
        )
        return np.array([self._action(take(observations, row)) for row in range(len(first))])

    def _action(self, observation: Any) -> np.ndarray:
        value, space = self._function(copy.deepcopy(observation)), self._space
        action = _as_action(value, space)
        if action is None or not (isinstance(space, spaces.Box) or space.contains(action)):
            raise InputError(
                f"{self._name} returned {value!r:.80}, which is no action of {space}. "
                "Make it return one action and nothing else."
            )
        if isinstance(space, spaces.Box) and not space.contains(action):
            if not self._warned:
                log.warning(f"{self._name} returned {action}. Its actions are clipped to {space}.")
            action, self._warned = action.clip(space.low, space.high), True
        return action


def _as_action(value: Any, space: Space) -> np.ndarray | None:
    """In the shape and type of `space`, or None if that would change the numbers."""
    try:
        numbers = np.asarray(value, float).reshape(space.shape or ())
    except (TypeError, ValueError):
        return None
    if not np.isfinite(numbers).all() or (
        not isinstance(space, spaces.Box) and np.any(numbers % 1)
    ):
        return None
    return numbers.astype(space.dtype)
