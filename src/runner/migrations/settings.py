"""Stored settings, of a run or of a sweep's job, as today's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.config.defaults import built_in_class, completed, filled, retargeted
from runner.config.registry import make_importable, parse
from runner.config.schema import PLUGINS, RunConfig, Source, flatten, with_changes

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
    ("policy", None): {"policy.select": "last", "policy.share": 0.0},
    ("algo", "gail"): _BEFORE_THE_CLONED_START,
    ("algo", "airl"): _BEFORE_THE_CLONED_START | {"algo.temperature": 1.0, "algo.stray_share": 0.0},
    ("learner", "ppo"): {"learner.clone_search": False, "learner.image_encoder": "separate"},
    ("learner", "sac"): {
        "learner.clone_search": False,
        "learner.image_encoder": "separate",
        "learner.keep_noise": False,
        "learner.critic_layer_norm": False,
        "learner.actor_every": 1,
        "learner.expert_value": "bootstrap",
    },
}


def stored_config(stored: Mapping[str, Any], source: Source, folder: Path) -> RunConfig:
    """A key that its class no longer has is dropped, if it never had an effect."""
    make_importable(source, folder)
    values = retargeted(upgraded(stored, source), flatten(stored))
    if flatten(values).get("algo._target_") == built_in_class("algo", "dagger"):
        values["algo"].pop("bc_batch_size", None)
    return parse(values)


def upgraded(stored: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """With every key of today. It imports nothing that they name."""
    flat, values = flatten(stored), dict(stored)
    for (group, name), old in OLD_BEHAVIOUR.items():
        if flat.get(f"{group}.name") == name:
            values = filled(values, with_changes({}, old))
    for group in PLUGINS:  # format 1 names no class
        if f"{group}._target_" not in flat and (
            target := built_in_class(group, flat.get(f"{group}.name"))
        ):
            values = filled(values, {group: {"_target_": target}})
    return completed(values, source)
