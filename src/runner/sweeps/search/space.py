"""What a search varies: keys and their values, written as in a Hydra sweep."""

import json
import math
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.errors import HydraException
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from runner.config.registry import plugin_class
from runner.config.schema import RunConfig, did_you_mean, flatten, within
from runner.errors import InputError

# Anything else would change the task or how it is measured, and with that the objective.
_SEARCHABLE = ("algo", "learner", "policy", "total_steps", "env.n_envs")
_CHOICES = ("algo", "learner", "algo.name", "learner.name", "algo._target_", "learner._target_")


def default_space(config: RunConfig, keep: Collection[str]) -> dict[str, str]:
    spaces = yaml.safe_load((resources.files("runner.multirun") / "search.yaml").read_text())
    plays = plugin_class("algo", config.algo.target).step_unit == "environment"
    own = spaces["learner"].get(config.learner.name, {}) if plays else spaces["cloning"]
    own = spaces["algo"].get(config.algo.name, own)
    settings = flatten(config.model_dump())
    space = {k: v for k, v in (spaces["any"] | own).items() if k in settings}
    if not settings.get("algo.bc_weight"):  # cloning is off, and stays off
        space.pop("algo.bc_weight", None)
    for key in keep:
        if key not in space:
            raise InputError(
                f"keep={key} is not in the default space. {did_you_mean(key, space)}"
                f"That has {', '.join(space)}."
            )
    return {key: values for key, values in space.items() if key not in keep}


def check_space(space: Mapping[str, str], config: RunConfig) -> None:
    """Every choice and both ends of every range must be allowed values."""
    if not space:
        raise InputError("The search has nothing to vary. Give a key several values.")
    for key in space:
        if not within(key, _SEARCHABLE) or key in _CHOICES:
            raise InputError(
                f"A search cannot vary {key}. It varies the keys below algo, learner and policy, "
                f"total_steps and env.n_envs. Give {key} one value, or compare its values with -m."
            )
    for key, found in distributions(space).items():
        known: Any = found
        for param in getattr(found, "choices", None) or (known.low, known.high):
            config.changed(as_settings({key: param}))


def with_integers(space: Mapping[str, str], config: RunConfig) -> dict[str, str]:
    """Of a checked space. Hydra's intervals are of floats, also where a setting takes none."""
    space = dict(space)
    for key, found in distributions(space).items():
        if isinstance(found, FloatDistribution):
            try:
                config.changed({key: math.nextafter(found.low, found.high)})
            except InputError:
                whole = f"int(interval({found.low:.0f},{found.high:.0f}))"
                space[key] = f"tag(log,{whole})" if found.log else whole
    return space


def distributions(space: Mapping[str, str]) -> dict[str, BaseDistribution]:
    return {key: _distribution(key, values) for key, values in space.items()}


def as_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    """From Optuna's values. A choice is JSON there, because it may be a list."""
    return {key: json.loads(p) if isinstance(p, str) else p for key, p in params.items()}


def as_params(values: Mapping[str, Any], space: Mapping[str, BaseDistribution]) -> dict[str, Any]:
    choices = {key for key, found in space.items() if isinstance(found, CategoricalDistribution)}
    return {key: json.dumps(value) if key in choices else value for key, value in values.items()}


def _distribution(key: str, values: str) -> BaseDistribution:
    parse = OverridesParser.create().parse_override
    try:
        override = parse(f"{key}={values}")
        sweep: Any = override.value()
        if isinstance(sweep, IntervalSweep):
            kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        if isinstance(sweep, RangeSweep) and isinstance(sweep.step, int) and sweep.step > 0:
            whole: Any = sweep.range()
            if isinstance(whole, range) and whole:
                return IntDistribution(whole[0], whole[-1], step=whole.step)
        texts = override.sweep_string_iterator()
        choices = (json.dumps(parse(f"{key}={text}").value()) for text in texts)
        return CategoricalDistribution(list(dict.fromkeys(choices)))
    except (HydraException, ValueError, TypeError, AssertionError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{key}={values} is no range of values ({cause}). Write a,b,c or range(1,9) or "
            "interval(0,1) or tag(log,interval(1e-4,1e-2))."
        ) from None
