"""Hydra's overrides as changes to the settings of a stored run."""

import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from runner.config.compose import CommandLine, resolved
from runner.config.schema import PLUGINS
from runner.errors import InputError

_ABOUT_ENV = re.compile(r"[+~]*(env[.=]|eval\.max_episode_steps=)")


def split_env_words(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The overrides that say which environment is played, and the other words."""
    about_env = [word for word in words if _ABOUT_ENV.match(word)]
    return about_env, [word for word in words if word not in about_env]


def read_changes(line: CommandLine, config_dirs: Sequence[str] = ()) -> dict[str, Any]:
    """Overrides as dotted keys with values. The choice of a group becomes the key that shows it."""
    changes: dict[str, Any] = {}
    with line.explained():
        overrides = OverridesParser.create().parse_overrides(line.overrides)
    for override in overrides:
        key, value = override.key_or_group, override.value()
        if override.is_sweep_override() or override.is_delete():
            raise InputError(f"{key} takes one value here. Write {key}=VALUE.")
        if key in ("env", *PLUGINS):
            if value != "custom":
                shown_by = "env.id" if key == "env" else f"{key}.name"
                chosen = CommandLine([f"{key}={value}"], config_dirs).compose()
                changes[shown_by] = resolved(chosen, shown_by) or value
        elif isinstance(value, str) and "${" in value:
            changes[key] = resolved(CommandLine([str(override.input_line)]).compose(), key)
        else:
            changes[key] = value
    return changes
