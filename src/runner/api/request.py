"""The arguments that most functions share: an environment, demonstrations and settings."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.config.compose import CommandLine
from runner.config.overrides import read_changes
from runner.config.plain import to_plain
from runner.config.schema import EARLIER_RUNS, flatten, within
from runner.envs.factory import Env, function_id
from runner.errors import InputError

EnvFunction = Callable[..., Env]
Place = str | os.PathLike[str]
Demos = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Place | Sequence[Place]
Settings = Mapping[str, Any] | Sequence[str]  # values by key, or a command line's words

_GROUPS = ("algo", "learner", "env", "device", "determinism", "hydra/launcher")


@dataclass(frozen=True)
class Request:
    """The settings are the line's, with `changes`. Neither can hold a function or arrays."""

    line: CommandLine
    changes: dict[str, Any]
    function: EnvFunction | None
    arrays: Any

    @classmethod
    def of(
        cls,
        env: EnvFunction | str | None,
        demos: Demos | None,
        settings: Settings | None,
        config_dir: Place | None,
        flags: Sequence[str] = (),
    ) -> "Request":
        """Without `env`, the settings name the environment."""
        words, changes = split(settings) if is_mapping(settings) else (list(settings or ()), {})
        changes, arrays = with_demos(changes, demos)
        if env is not None:
            name = env if isinstance(env, str) else function_id(checked_function(env))
            preset = [] if any(word.startswith("env=") for word in words) else ["env=custom"]
            words = [*preset, *words, f"env.id={json.dumps(name, ensure_ascii=False)}"]
        folders = [f"--config-dir={os.fspath(config_dir)}"] if config_dir else []
        function = env if callable(env) else None
        return cls(CommandLine([*flags, *folders, *words]), changes, function, arrays)

    def compose(self) -> tuple[Any, dict[str, Any]]:
        """Hydra's config, and its plain values."""
        composed = self.line.compose()
        return composed, self.line.settings(composed, self.changes)


def checked_function(env: Any) -> EnvFunction:
    if not callable(env):
        raise InputError(
            "`env` must be a Gymnasium id or a function that returns a new environment, such as "
            "lambda: gymnasium.make('Pendulum-v1'). If there can be only one, let the function "
            "return that, and set env.instances=1."
        )
    return env


def checked_callbacks(callbacks: Any) -> Sequence[Callable[..., Any]]:
    if not isinstance(callbacks, list | tuple):
        raise InputError("`callbacks` must be a list of functions. Write callbacks=[function].")
    return callbacks


def is_mapping(settings: Any) -> bool:
    """And not words."""
    are_words = isinstance(settings, list | tuple) and all(isinstance(w, str) for w in settings)
    if not (are_words or settings is None or isinstance(settings, Mapping)):
        raise InputError("`settings` must be a dict, such as {'total_steps': 20_000}.")
    return not are_words


def split(settings: Any) -> tuple[list[str], dict[str, Any]]:
    """The words for what only Hydra can choose, and the other values."""
    values = plain_values(settings)
    hydras = [key for key in values if key in _GROUPS or within(key, ["hydra"])]
    return [f"{key}={values.pop(key)}" for key in hydras], values


def plain_values(settings: Any) -> dict[str, Any]:
    given = flatten(settings or {}, whole=["env.kwargs"])
    paths = (*EARLIER_RUNS, "demos.path", "algo.expert")
    given = {key: _as_text(value) if key in paths else value for key, value in given.items()}
    return flatten({k: to_plain(v, k) if within(k, ["env"]) else v for k, v in given.items()})


def changes_of(settings: Settings | None) -> dict[str, Any]:
    """To those of a stored run."""
    if is_mapping(settings):
        return plain_values(settings)
    return read_changes(CommandLine(list(settings or ())))


def with_demos(changes: dict[str, Any], demos: Demos | None) -> tuple[dict[str, Any], Any]:
    """Paths are a setting, and arrays are not."""
    named = _as_text(demos)
    names = named if isinstance(named, list) and named else [named]
    if all(isinstance(name, str) for name in names):
        return changes | {"demos.path": named}, None
    return changes, demos


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
