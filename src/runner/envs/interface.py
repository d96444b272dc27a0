"""The check, before training, that an environment answers as Gymnasium and its spaces promise."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from runner.envs.spaces import Space, has_pixels
from runner.errors import InputError

OLD_API = (
    "Gymnasium's reset(*, seed=None, options=None) returns (observation, info), and its step "
    "returns (observation, reward, terminated, truncated, info). Update the environment, or "
    "wrap it in shimmy.GymV21CompatibilityV0."
)


def layers_of(env: Any) -> list[Any]:
    """The environment and all that it wraps, outermost first."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def check_interface(env: gymnasium.Env[Any, Any], seed: int) -> bool:
    """Reset `env` and take one random step. False if its reward is None."""
    try:
        return _check(env, seed=seed)
    except (TypeError, ValueError, LookupError, AssertionError, gymnasium.error.Error):
        if env.unwrapped is not env:  # wrappers stumble over these faults with no word of them
            _check(env.unwrapped, seed=seed, options=None)
        raise


def _check(env: gymnasium.Env[Any, Any], **arguments: Any) -> bool:
    try:
        inspect.signature(env.reset).bind(**arguments)
    except TypeError as error:
        raise _old_api(f"reset {error}") from None
    first: Any = env.reset(**arguments)
    if not (isinstance(first, tuple | list) and len(first) == 2 and not np.isscalar(first[1])):
        raise _old_api("reset does not return a pair")
    _check_observation(first[0], env.observation_space, "reset")
    env.action_space.seed(arguments["seed"])
    step: Any = env.step(env.action_space.sample())
    if not (isinstance(step, tuple | list) and len(step) == 5):
        raise _old_api("step does not return five values")
    _check_observation(step[0], env.observation_space, "step")
    _check_reward(step[1])
    return step[1] is not None


def _check_observation(observation: Any, space: Space, method: str) -> None:
    if flaw := _flaw(observation, space):
        raise InputError(
            f"The observation from the environment's {method} {flaw}, and its space is {space}. "
            "Correct observation_space or the observation."
        )


def _old_api(sign: str) -> InputError:
    return InputError(f"The environment seems to have the old Gym API: its {sign}. {OLD_API}")


def _check_reward(reward: Any) -> None:
    if reward is not None and (np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf"):
        raise InputError(
            f"The environment's reward is {reward!r:.80}, and it must be one number. "
            "Make it one in a gymnasium.RewardWrapper (env.wrappers), for example by summing it."
        )


def _flaw(observation: Any, space: Space) -> str | None:
    """A Box's bounds are not checked: many environments overstep them, and we do not use them."""
    if isinstance(space, spaces.Dict):
        if not isinstance(observation, Mapping):
            return f"is a {type(observation).__name__}"
        if observation.keys() != space.spaces.keys():
            return f"has the keys {list(observation)}"
        flaws = ((key, _flaw(observation[key], part)) for key, part in space.spaces.items())
        return next((f"has a part {key!r} that {flaw}" for key, flaw in flaws if flaw), None)
    if space.shape is None:  # a Tuple or the like, which a wrapper turns into an array
        return None
    try:
        values = np.array(observation)
    except ValueError:
        return "has parts of unequal length"
    if values.dtype.kind not in "biuf":
        return f"is a {type(observation).__name__} that holds other things than numbers"
    if values.shape != space.shape:
        return f"has the shape {values.shape}"
    if has_pixels(space) or has_pixels(space, axes=2) or not isinstance(space, spaces.Box):
        whole = values.astype(space.dtype)
        if (whole != values).any() or not space.contains(whole):
            return f"has values from {values.min():g} to {values.max():g}, of type {values.dtype}"
    return None
