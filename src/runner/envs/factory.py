"""Building the environment that the settings describe."""

import inspect
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit

from runner.config.plain import from_plain
from runner.config.registry import import_subclass
from runner.config.schema import EnvConfig
from runner.envs.fingerprint import fingerprint
from runner.envs.interface import OLD_API, Env, layers_of
from runner.envs.task import Task
from runner.errors import InputError, described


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
            except Exception as error:  # every wrapper refuses in a way of its own
                raise InputError(
                    f"env.wrappers: {wrapper.name} cannot wrap {self.config.id} "
                    f"({described(error)}). Check its kwargs and its place in the list."
                ) from None
        return env

    def rendering(self) -> Env:
        """One whose `render` gives frames. A function need not take `render_mode` for that."""
        parameters = inspect.signature(self.function or gymnasium.make).parameters.values()
        if any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters):
            return self(render_mode="rgb_array")
        env = self()
        env.unwrapped.render_mode = "rgb_array"
        return env

    def describe(self) -> Task:
        with closing(self()) as env:
            return self.task_of(env)

    def task_of(self, env: Env) -> Task:
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise InputError(f"The environment has no {name}. Set it in its __init__.")
        mark = None if self.function is None else fingerprint(self.function, env)
        layers = layers_of(env)
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        facts = self.config.id, env.observation_space, env.action_space, min(limits, default=None)
        return Task(*facts, mark, drift=next(filter(None, map(_drift, layers)), None))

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
        if name.endswith("()") or name == "<function>":  # as format 1 has it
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
                f"{name} cannot be built ({described(error)}). Check env.id and env.kwargs."
            ) from None


def _drift(wrapper: Env) -> str | None:
    if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean:
        return (
            "The environment has Gymnasium's NormalizeObservation, so every instance scales its "
            "observations differently, and no saved policy would hold the statistics. Remove it, "
            "also when you record: gail-runner normalises observations already."
        )
    if isinstance(wrapper, NormalizeReward) and wrapper.update_running_mean:
        return (
            "The environment has Gymnasium's NormalizeReward, so every instance scales its rewards "
            "differently, and no two returns could be compared. Remove it, or scale them by a "
            "fixed number with gymnasium.wrappers.TransformReward."
        )
    return None
