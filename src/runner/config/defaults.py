"""Completing settings with the defaults of their algorithm and learner."""

import copy
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from runner.config.registry import plugin_class
from runner.config.schema import PLUGINS, Source, flatten, within
from runner.errors import InputError


def completed(values: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """`values` with the default of every key that they lack."""
    names = [flatten(values).get(f"{group}.name") for group in PLUGINS]
    for options in ([source.choices.get(group) for group in PLUGINS], names):
        values = filled(values, _defaults(*map(str, options), *source.config_dirs))
    return dict(values)


def retargeted(values: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """Make name and keys agree with a class that is among the `given` keys."""
    values = dict(values)
    for group in PLUGINS:
        if not isinstance(section := values.get(group), Mapping):
            continue
        if f"{group}._target_" in given:
            found = plugin_class(group, section.get("_target_"))
            values[group] = {"name": found.__name__.lower()} | {
                key: value
                for key, value in section.items()
                if any(within(each, [f"{group}.{key}"]) for each in given)
                or (key != "name" and key in found.Settings.model_fields)
            }
        elif f"{group}.name" in given and (
            built_in_class(group, section["name"]) not in (None, section.get("_target_"))
        ):
            raise InputError(
                f"{group}.name={section['name']} would label one {group} as another. "
                f"To choose it, write {group}={section['name']}."
            )
    return values


def built_in_class(group: str, name: Any) -> str | None:
    options = (str(name if each == group else None) for each in PLUGINS)
    return _defaults(*options).get(group, {}).get("_target_")


def filled(values: Any, defaults: Any) -> Any:
    if not (isinstance(values, Mapping) and isinstance(defaults, Mapping)):
        return values
    # A default that is left open, or that refers to other keys, says nothing about this run.
    lacking = {k: v for k, v in defaults.items() if k not in values and not _is_open(v)}
    return {k: filled(v, defaults.get(k)) for k, v in values.items()} | copy.deepcopy(lacking)


def _is_open(value: Any) -> bool:
    return isinstance(value, str) and (value == "???" or "${" in value)


@cache
def _defaults(algo: str, learner: str, *config_dirs: str) -> dict[str, Any]:
    from runner.config.loader import untuned_defaults  # only now: Hydra is slow to import

    try:
        return untuned_defaults({"algo": algo, "learner": learner}, config_dirs)
    except InputError:  # the user's files have changed since, and the run does not depend on them
        return untuned_defaults({"algo": algo, "learner": learner}, ())
