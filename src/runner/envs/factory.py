"""Building the environment that the settings describe."""

import inspect
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from runner.config.plain import from_plain
from runner.config.registry import import_subclass
from runner.config.schema import EnvConfig
from runner.envs.fingerprint import fingerprint
from runner.envs.interface import OLD_API
from runner.envs.task import Task
from runner.errors import InputError

Env = gymnasium.Env[Any, Any]


def function_id(function: Callable[..., Env]) -> str:
    """`env.id` of a run whose environment comes from a Python function: `its_name()`."""
    if isinstance(function, partial):
        return function_id(function.func)
    return f"{getattr(function, '__name__', type(function).__name__).strip('<>')}()"


@dataclass(frozen=True)
class EnvFactory:
    config: EnvConfig
    function: Callable[..., Env] | None = None  # stands in for gymnasium.make(env.id)

    def __call__(self, **kwargs: Any) -> Env:
        env = self._make(from_plain(self.config.kwargs) | kwargs)
        for wrapper in self.config.wrappers:
            wrap: Any = import_subclass(wrapper.name, gymnasium.Wrapper, "env.wrappers")
            try:
                env = wrap(env, **from_plain(wrapper.kwargs))
            except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
                raise InputError(
                    f"env.wrappers: {wrapper.name} cannot wrap {self.config.id} ({error}). "
                    "Check its kwargs and its place in the list."
                ) from None
        return env

    def describe(self) -> Task:
        with closing(self()) as env:
            return self.task_of(env)

    def task_of(self, env: Env) -> Task:
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise InputError(f"The environment has no {name}. Set it in its __init__.")
        mark = None if self.function is None else fingerprint(self.function, env)
        return Task(self.config.id, env.observation_space, env.action_space, _step_limit(env), mark)

    def _make(self, kwargs: dict[str, Any]) -> Env:
        name = self.config.id
        if self.function is not None:
            try:
                inspect.signature(self.function).bind(**kwargs)
            except TypeError as error:
                raise InputError(
                    f"The environment function cannot be called with env.kwargs ({error}). "
                    "Give it a parameter for each of them, or **kwargs."
                ) from None
            env = self.function(**kwargs)
            if not isinstance(env, gymnasium.Env):
                raise InputError(
                    f"The environment function returned a {type(env).__name__}. "
                    "It must return one new gymnasium.Env each time."
                    + (f" {OLD_API}" if hasattr(env, "step") else "")
                )
            return env
        if name.endswith("()") or name == "<function>":  # the latter in version 0.2.0
            raise InputError(
                "This run's environment came from a Python function. Use the Python API, "
                "and pass the same function as `env`."
            )
        try:
            return gymnasium.make(name, **kwargs)
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(
                f"env.id={name} needs a package that is not installed: {error}"
            ) from None
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(
                f"env.id={name} is not a known environment: {error} Use a registered Gymnasium "
                "id, or module:Name-v0 to import the module that registers it."
            ) from None
        except (TypeError, ValueError, AssertionError, OSError) as error:
            raise InputError(
                f"{name} cannot be built ({error}). Check env.id and env.kwargs."
            ) from None


def _step_limit(env: Env) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
