"""Checks that an environment answers as Gymnasium and its spaces promise. They add no call."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from runner.envs.spaces import Space, has_pixels
from runner.errors import InputError

Env = gymnasium.Env[Any, Any]

OLD_API = (
    "Gymnasium's reset(*, seed=None, options=None) returns (observation, info), and its step "
    "returns (observation, reward, terminated, truncated, info). Update the environment, or "
    "wrap it in shimmy.GymV21CompatibilityV0."
)


def layers_of(env: Any) -> list[Any]:
    """The environment and all that it wraps, outermost first."""
    wraps = isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper)
    return [env, *layers_of(env.env)] if wraps else [env]


def checked_reset(env: Env, seed: int) -> Any:
    for layer in (env, env.unwrapped):
        try:
            options = {} if layer is env else {"options": None}  # which wrappers pass on
            inspect.signature(layer.reset).bind(seed=seed, **options)
        except TypeError as error:
            raise _old_api(f"reset {error}") from None
    return _checked(env, "reset", _check_reset, seed=seed)


def checked_step(env: Env, action: Any) -> Any:
    return _checked(env, "step", _check_step, action)


def _checked(
    env: Env, method: str, check: Callable[[Any, Space], None], *args: Any, **kwargs: Any
) -> Any:
    """Wrappers stumble over a fault with no word of it, so we note what the innermost answers."""
    inner, answers = env.unwrapped, []
    own, original = vars(inner).get(method), getattr(inner, method)

    def noted(*args: Any, **kwargs: Any) -> Any:
        answers.append(original(*args, **kwargs))
        return answers[-1]

    vars(inner)[method] = noted
    try:
        answer = getattr(env, method)(*args, **kwargs)
    except Exception:
        for each in answers:
            check(each, inner.observation_space)
        raise
    finally:
        del vars(inner)[method]
        vars(inner).update({method: own} if own else {})
    check(answer, env.observation_space)
    return answer


def _check_reset(first: Any, space: Space) -> None:
    if not (isinstance(first, tuple | list) and len(first) == 2 and not np.isscalar(first[1])):
        raise _old_api("reset does not return a pair")
    _check_observation(first[0], space, "reset")


def _check_step(step: Any, space: Space) -> None:
    if not (isinstance(step, tuple | list) and len(step) == 5):
        raise _old_api("step does not return five values")
    _check_observation(step[0], space, "step")
    _check_reward(step[1])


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
