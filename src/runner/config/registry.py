"""The classes and functions that settings name, and checking the settings that a class owns."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from runner.config.schema import PLUGINS, CommonConfig, RunConfig, Source, validate
from runner.errors import InputError

Base = TypeVar("Base")


def import_name(name: str, setting: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{setting}: cannot import '{name}' ({error}). Write it as module.Name, with the "
            "module installed or in the current folder."
        ) from None


def import_subclass(name: str, base: type[Base], setting: str) -> type[Base]:
    found = import_name(name, setting)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{setting}: '{name}' is no {base.__name__}. Name a subclass of that.")
    return found


def plugin_classes(config: RunConfig) -> list[Any]:
    """The run's algorithm and its learner."""
    return [plugin_class(group, getattr(config, group).target) for group in PLUGINS]


def plugin_class(group: str, target: Any) -> Any:
    """The algorithm or learner that a `_target_` names."""
    found = import_name(target, f"{group}._target_")
    base: Any = RunConfig.model_fields[group].annotation
    settings = getattr(found, "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, base)):
        kind = base.__name__.removesuffix("Settings")
        raise InputError(
            f"{group}._target_: '{target}' is no {kind}. Name a subclass of runner.{kind}, "
            f"whose Settings is a subclass of runner.{base.__name__}."
        )
    if inspect.isabstract(found):
        lacking = ", ".join(sorted(found.__abstractmethods__))
        raise InputError(f"{group}._target_: '{target}' lacks {lacking}. Define that in the class.")
    return found


def parse_common(values: Mapping[str, Any]) -> CommonConfig:
    return validate(CommonConfig, {key: values[key] for key in values if key not in PLUGINS})


def parse(values: Mapping[str, Any]) -> RunConfig:
    """Check plain values. The common ones come first, because they need no slow import."""
    sections, kinds = dict(parse_common(values)), {}
    for group in PLUGINS:
        section = values.get(group)
        if not isinstance(section, Mapping) or "_target_" not in section:
            raise InputError(f"{group}._target_ is missing. Set it to a class, as module.Name.")
        kinds[group] = plugin_class(group, section["_target_"]).Settings, section, f"{group}."
    n_envs = sections["env"].n_envs
    learner = sections["learner"] = validate(*kinds["learner"], n_envs=n_envs)
    sections["algo"] = validate(*kinds["algo"], round_steps=n_envs * learner.round_length)
    return RunConfig(**sections)


def make_importable(source: Source, stored_in: Path) -> None:
    """Look for modules in the folder that a run was launched in too, after all other places.

    A stored folder must not bring code of its own, so it cannot name itself, even through a link.
    """
    path = Path(source.launch_folder or stored_in)
    if path == path.resolve() and not path.is_relative_to(stored_in) and str(path) not in sys.path:
        sys.path.append(str(path))
