"""Building the environment that the settings describe."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit, vector

from runner.config.plain import from_plain
from runner.config.registry import import_subclass
from runner.config.schema import EnvConfig
from runner.envs.fingerprint import fingerprint
from runner.envs.interface import OLD_API, Env, layers_of
from runner.envs.task import Task
from runner.errors import InputError, described


class IsBatched(InputError):
    def __init__(self, copies: int) -> None:
        super().__init__(
            "The environment function returns a batched simulator. "
            f"Set env.vector=true env.n_envs={copies}."
        )
        self.copies = copies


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
        return self._wrapped(self._make(from_plain(self.config.kwargs) | kwargs), gymnasium.Wrapper)

    def batched(self, size: int) -> Any:
        """With that many copies, unless it comes from a function that takes no `num_envs`."""
        sized = {"num_envs": size} if self._takes("num_envs") else {}
        env = self._make(from_plain(self.config.kwargs) | sized)
        if (wanted := size if sized else self.config.n_envs) != env.num_envs:
            env.close()
            raise InputError(
                f"The batched environment has {env.num_envs} copies, and {wanted} are needed. Let "
                f"its function take num_envs, or set env.n_envs={env.num_envs}."
            )
        return self._wrapped(env, gymnasium.vector.VectorWrapper)

    def _takes(self, name: str) -> bool:
        parameters = inspect.signature(self.function or gymnasium.make).parameters.values()
        return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)

    def _wrapped(self, env: Any, kind: type) -> Any:
        for wrapper in self.config.wrappers:
            wrap: Any = import_subclass(wrapper.name, kind, "env.wrappers")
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
        if self.config.vector:
            raise InputError(
                "A batched simulator cannot be drawn here. Name a single copy of it, with "
                "env.vector=false and its env.id."
            )
        if self._takes("render_mode"):
            return self(render_mode="rgb_array")
        env = self()
        env.unwrapped.render_mode = "rgb_array"
        return env

    def describe(self) -> Task:
        with closing(self.batched(1) if self.config.vector else self()) as env:
            return self.task_of(env)

    def task_of(self, env: Env) -> Task:
        names = [
            f"{'single_' * self.config.vector}{each}_space" for each in ("observation", "action")
        ]
        for name in names:
            if not hasattr(env, name):
                raise InputError(f"The environment has no {name}. Set it in its __init__.")
        mark = None if self.function is None else fingerprint(self.function, env)
        layers = layers_of(env)
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        limits = _batched_limits(layers) if self.config.vector else limits
        facts = (
            self.config.id,
            getattr(env, names[0]),
            getattr(env, names[1]),
            min(limits, default=None),
        )
        return Task(*facts, mark, drift=next(filter(None, map(_drift, layers)), None))

    def _make(self, kwargs: dict[str, Any]) -> Any:
        name = self.config.id
        if self.function is not None:
            try:
                inspect.signature(self.function).bind(**kwargs)
            except TypeError as error:
                raise InputError(
                    f"The environment function cannot be called with env.kwargs ({error}). "
                    "Give it a parameter for each of them, or **kwargs. It gets num_envs only "
                    "with env.vector=true."
                ) from None
            env: Any = self.function(**kwargs)
            is_batched = isinstance(env, gymnasium.vector.VectorEnv) or getattr(
                env, "is_vector_env", False
            )
            if self.config.vector and hasattr(env, "num_envs"):
                return env
            if is_batched:
                env.close()
                raise IsBatched(int(env.num_envs))
            if self.config.vector:
                raise InputError(
                    f"With env.vector=true, the environment function must return a VectorEnv, and "
                    f"it returned a {type(env).__name__}. Return one, or leave env.vector out."
                )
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
            return _make_vec(name, kwargs) if self.config.vector else gymnasium.make(name, **kwargs)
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


def _make_vec(name: str, kwargs: dict[str, Any]) -> Any:
    module, _, own = name.rpartition(":")
    if module:
        importlib.import_module(module)
    if gymnasium.spec(own).vector_entry_point is None:
        raise InputError(
            f"{name} has no vector entry point of its own. Leave out env.vector, and its copies "
            "are stepped in turn."
        )
    return gymnasium.make_vec(own, vectorization_mode="vector_entry_point", **kwargs)


def _batched_limits(layers: list[Any]) -> list[int]:
    """Under the names that Gymnasium and Isaac Lab have for an episode's most steps."""
    owners = [*layers, getattr(layers[0], "spec", None)]
    names = "max_episode_steps", "max_episode_length"
    found = (getattr(owner, name, None) for owner in owners for name in names)
    return [limit for limit in found if isinstance(limit, int)][:1]


def _drift(wrapper: Env) -> str | None:
    if (
        isinstance(wrapper, NormalizeObservation | vector.NormalizeObservation)
        and wrapper.update_running_mean
    ):
        return (
            "The environment has Gymnasium's NormalizeObservation, so every instance scales its "
            "observations differently, and no saved policy would hold the statistics. Remove it, "
            "also when you record: gail-runner normalises observations already."
        )
    if (
        isinstance(wrapper, NormalizeReward | vector.NormalizeReward)
        and wrapper.update_running_mean
    ):
        return (
            "The environment has Gymnasium's NormalizeReward, so every instance scales its rewards "
            "differently, and no two returns could be compared. Remove it, or scale them by a "
            "fixed number with gymnasium.wrappers.TransformReward."
        )
    return None
