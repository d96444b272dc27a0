"""SAC's settings. conf/learner/sac.yaml has their defaults and meanings."""

import math
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, field_validator

from runner.config.schema import Count, CountOrZero, LearnerSettings, NonNegative, Proportion


class SacSettings(LearnerSettings):
    critic_key = "qf"

    buffer_size: Count
    learning_starts: CountOrZero
    train_freq: Count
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
    anchor_weight: NonNegative
    cuda_graph: bool

    @property
    def learns_temperature(self) -> bool:
        return str(self.ent_coef).startswith("auto")

    @property
    def first_temperature(self) -> float:
        return float(str(self.ent_coef).removeprefix("auto").lstrip("_") or 1)

    @field_validator("ent_coef")
    @classmethod
    def _temperature(cls, value: float | str) -> float | str:
        with suppress(ValueError):
            if value == "auto" or 0 < float(str(value).removeprefix("auto_")) < math.inf:
                return value
        raise ValueError("it must be a positive number, auto, or auto_ and such a number")
