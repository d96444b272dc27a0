"""The typed schema of a run. The defaults, and what each key means, are in conf/."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import PydanticCustomError

from runner.errors import InputError


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticCustomError("integer", "Input should be an integer")
    return value


CountOrZero = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_booleans)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_no_booleans)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Activation = Literal["relu", "tanh"]
Layers = Annotated[list[Count], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class WrapperConfig(Section):
    name: str
    kwargs: dict[str, Any] = {}


class EnvConfig(Section):
    id: str
    kwargs: dict[str, Any]
    wrappers: list[WrapperConfig]
    n_envs: Count
    subprocess: bool

    @field_validator("wrappers", mode="before")
    @classmethod
    def _bare_names(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return [{"name": item} if isinstance(item, str) else item for item in value]


class DemosConfig(Section):
    path: str | None
    episodes: Count | None
    subsample: Count
    keys: dict[str, str | list[str]]


class LearnerConfig(Section):
    net_arch: Layers
    activation_fn: Activation
    features_extractor_class: str | None
    features_extractor_kwargs: dict[str, Any]
    learning_rate: Positive
    lr_decay: Fraction
    batch_size: Annotated[int, Field(ge=2)]
    gamma: Annotated[float, Field(ge=0, lt=1)]
    fast: bool


class SacConfig(LearnerConfig):
    name: Literal["sac"]
    buffer_size: Count
    learning_starts: CountOrZero
    train_freq: Count
    gradient_steps: Count
    actor_every: Count
    n_steps: Annotated[int, Field(ge=1, le=100)]
    expert_share: Annotated[float, Field(ge=0, lt=1)]
    expert_value: Literal["bootstrap", "average"]
    tau: Annotated[float, Field(gt=0, le=1)]
    ent_coef: float | str
    target_entropy: float | Literal["auto"]
    actor_average: Annotated[float, Field(ge=0, lt=1)]
    cuda_graph: bool

    @field_validator("ent_coef")
    @classmethod
    def _temperature(cls, value: float | str) -> float | str:
        with suppress(ValueError):
            if value == "auto" or 0 < float(str(value).removeprefix("auto_")) < math.inf:
                return value
        raise PydanticCustomError(
            "temperature", "Input should be a positive number, auto, or auto_ and such a number"
        )


class PpoConfig(LearnerConfig):
    name: Literal["ppo"]
    n_steps: Annotated[int, Field(ge=2)]
    n_epochs: Count
    gae_lambda: Fraction
    clip_range: Positive
    ent_coef: NonNegative
    vf_coef: NonNegative
    max_grad_norm: Positive
    log_std_init: float
    reward_scale: Positive


class DiscriminatorConfig(Section):
    net_arch: Layers
    activation_fn: Activation
    learning_rate: Positive
    batch_size: Count
    gradient_penalty: NonNegative
    penalty_floor: Annotated[float, Field(gt=0, le=1)]
    every: Count
    updates: Count


class AdversarialConfig(Section):
    name: Literal["gail", "airl"]
    reward: Literal["logit", "positive"]
    absorbing: bool
    state_only: bool
    bc_weight: NonNegative
    discriminator: DiscriminatorConfig


class BcConfig(Section):
    name: Literal["bc"]


class RlConfig(Section):
    name: Literal["rl"]


class EvalConfig(Section):
    every: CountOrZero | None
    episodes: Count
    max_episode_steps: Count


class CheckpointConfig(Section):
    every: CountOrZero | None


class LogConfig(Section):
    every: Count


class TrackingConfig(Section):
    enabled: bool
    uri: str | None
    experiment: Annotated[str, Field(min_length=1)]


class RunConfig(Section):
    algo: Annotated[AdversarialConfig | BcConfig | RlConfig, Field(discriminator="name")]
    learner: Annotated[SacConfig | PpoConfig, Field(discriminator="name")]
    env: EnvConfig
    demos: DemosConfig
    device: Annotated[str, Field(pattern=r"^(auto|cpu|simulated|cuda(:\d+)?)$")]
    determinism: Literal["seeded", "strict", "fast"]
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None
    total_steps: Count
    threads: Annotated[int, Field(ge=1, le=4096)] | None
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    tracking: TrackingConfig

    @property
    def imitates(self) -> bool:
        return not isinstance(self.algo, RlConfig)

    def changed(self, changes: Mapping[str, Any]) -> "RunConfig":
        """A checked copy in which the dotted keys of `changes` have new values."""
        values = self.model_dump()
        for key, value in changes.items():
            *parents, leaf = key.split(".")
            section = values
            for parent in parents:
                section = section.setdefault(parent, {})
                if not isinstance(section, dict):
                    raise InputError(f"{key} is not a setting. `--cfg job` lists the settings.")
            section[leaf] = value
        return parse(values)


def upgraded(values: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings with the keys that their release lacked, set to what that release did."""
    learner = values.get("learner")
    if not isinstance(learner, Mapping) or learner.get("name") != "sac":
        return dict(values)
    added = {"actor_every": 1, "expert_value": "bootstrap"}
    missing = {key: value for key, value in added.items() if key not in learner}
    return {**values, "learner": {**learner, **missing}}


def parse(values: Mapping[str, Any]) -> RunConfig:
    """Check plain values against the schema."""
    try:
        return RunConfig.model_validate(upgraded(values))
    except ValidationError as error:
        raise InputError(_explain(error, values)) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted keys that the command line uses."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    problems: dict[str, str] = {}
    for problem in error.errors():
        # Locations also hold the names of union members, which are no part of a key.
        parts, section = [], values
        for part in problem["loc"]:
            if isinstance(section, Mapping) and part in section:
                parts.append(str(part))
                section = section[str(part)]
        key = ".".join(parts)
        if problem["type"] == "extra_forbidden":
            text = f"{key} is not a setting. Remove it; `--cfg job` lists the settings."
        elif problem["type"] == "missing":
            key = ".".join([*parts, str(problem["loc"][-1])])
            text = f"{key} is missing. Give it a value."
        else:
            rule = problem["msg"].replace("Input should", "it must")
            text = f"{key}={problem['input']!r} is not allowed: {rule}. Set {key} to such a value."
        problems.setdefault(key, text)
    return " ".join(problems.values())
