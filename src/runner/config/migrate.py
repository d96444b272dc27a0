"""Completing settings that were written before some key existed."""

import copy
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from runner.config.registry import make_importable, parse, plugin_class
from runner.config.schema import PLUGINS, RunConfig, Source, flatten, with_changes, within
from runner.errors import InputError

# A key that stored settings lack gets today's default. If runs from before the key existed behaved
# otherwise, add the value that they had: {("learner", "sac"): {"learner.new_key": old_value}}.
# A section that has no name, as demos has none, goes by None.
_BEFORE_THE_CLONED_START = {
    "algo.bc_start_steps": 0,
    "algo.bc_batch_size": None,
    "algo.absorbing_state": "shared",
    "algo.reward_clip": None,
}
OLD_BEHAVIOUR: dict[tuple[str, str | None], dict[str, Any]] = {
    ("demos", None): {"demos.repair": False},
    ("policy", None): {"policy.select": "last"},
    ("algo", "gail"): _BEFORE_THE_CLONED_START,
    ("algo", "airl"): _BEFORE_THE_CLONED_START | {"algo.temperature": 1.0, "algo.stray_share": 0.0},
    ("learner", "sac"): {
        "learner.critic_layer_norm": False,
        "learner.actor_every": 1,
        "learner.expert_value": "bootstrap",
    },
}


def stored_config(stored: Mapping[str, Any], source: Source, folder: Path) -> RunConfig:
    make_importable(source, folder)
    return parse(retargeted(upgraded(stored, source), flatten(stored)))


def upgraded(stored: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """Stored settings with every key of today. It imports nothing that they name."""
    values = dict(stored)
    for (group, name), old in OLD_BEHAVIOUR.items():
        if flatten(stored).get(f"{group}.name") == name:
            values = _filled(values, with_changes({}, old))
    return completed(values, source)


def completed(values: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """`values` with the default of every key that they lack."""
    names = [flatten(values).get(f"{group}.name") for group in PLUGINS]
    for options in ([source.choices.get(group) for group in PLUGINS], names):
        values = _filled(values, _defaults(*map(str, options), *source.config_dirs))
    return dict(values)


def retargeted(values: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """Make name, class and keys agree, where the `given` keys change one of the first two."""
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
        elif f"{group}.name" in given:
            named = _defaults(*(str(section["name"] if g == group else None) for g in PLUGINS))
            if group in named:
                values[group] = {**section, "_target_": named[group]["_target_"]}
    return values


def _filled(values: Any, defaults: Any) -> Any:
    if not (isinstance(values, Mapping) and isinstance(defaults, Mapping)):
        return values
    # A default that is left open, or that refers to other keys, says nothing about this run.
    lacking = {k: v for k, v in defaults.items() if k not in values and not _is_open(v)}
    return {k: _filled(v, defaults.get(k)) for k, v in values.items()} | copy.deepcopy(lacking)


def _is_open(value: Any) -> bool:
    return isinstance(value, str) and (value == "???" or "${" in value)


@cache
def _defaults(algo: str, learner: str, *config_dirs: str) -> dict[str, Any]:
    from runner.config.loader import untuned_defaults  # only now: Hydra is slow to import

    try:
        return untuned_defaults({"algo": algo, "learner": learner}, config_dirs)
    except InputError:  # the user's files have changed since, and the run does not depend on them
        return untuned_defaults({"algo": algo, "learner": learner}, ())
