"""SAC's settings. conf/learner/sac.yaml has their defaults and meanings."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator

from runner.config.schema import (
    Count,
    CountOrZero,
    LearnerSettings,
    NonNegative,
    Positive,
    Proportion,
)


class SacSettings(LearnerSettings):
    critic_key = "qf"

    buffer_size: Count
    learning_starts: CountOrZero
    train_freq: Count
    updates_per_step: Positive
    gradient_steps: Count
    actor_every: Count
    n_steps: Annotated[int, Field(ge=1, le=100)]
    expert_share: Annotated[float, Field(ge=0, lt=1)]
    expert_value: Literal["bootstrap", "average"]
    critic_layer_norm: bool
    tau: Proportion
    ent_coef: float | str
    target_entropy: float | Literal["auto"]
    actor_average: Annotated[float, Field(ge=0, lt=1)]
    keep_noise: bool = True
    anchor_weight: NonNegative | Literal["auto"]

    @property
    def learns_temperature(self) -> bool:
        return str(self.ent_coef).startswith("auto")

    @property
    def first_temperature(self) -> float:
        return float(str(self.ent_coef).removeprefix("auto").lstrip("_") or 1)

    @property
    def round_length(self) -> int:
        return self.train_freq

    def for_chunks(self, size: int) -> Self:
        waits = {"learning_starts": self.learning_starts // size}
        return super().for_chunks(size).model_copy(update=waits)

    def expert_rows(self, offline: bool = False) -> int:
        return self.batch_size if offline else round(self.expert_share * self.batch_size)

    def sb3_arguments(self, sb3_class: str) -> dict[str, Any]:
        if sb3_class == "ppo":
            return {"gamma": self.gamma, "n_steps": 64}
        names = {"learning_rate", "batch_size", "gamma", "tau", "ent_coef", "target_entropy"}
        names |= {"learning_starts", "train_freq", "gradient_steps"}
        # SAC.load allocates a replay buffer, which at SB3's default size can take gigabytes.
        return self.model_dump(include=names) | {"buffer_size": min(self.buffer_size, 10_000)}

    @field_validator("gradient_steps", mode="before")
    @classmethod
    def _by_the_ratio(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None or not info.context:
            return value
        steps = info.data.get("train_freq", 1) * info.context["n_envs"]
        return max(1, round(info.data.get("updates_per_step", 1) * steps))

    @field_validator("ent_coef")
    @classmethod
    def _temperature(cls, value: float | str) -> float | str:
        with suppress(ValueError):
            if value == "auto" or 0 < float(str(value).removeprefix("auto_")) < math.inf:
                return value
        raise ValueError("it must be a positive number, auto, or auto_ and such a number")
