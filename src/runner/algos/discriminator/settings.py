"""The discriminator's settings. conf/algo/gail.yaml has their defaults and meanings."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from runner.algos.discriminator.networks import Shape
from runner.config.schema import Count, NonNegative, Positive, Proportion


class DiscriminatorSettings(Shape, extra="forbid"):
    learning_rate: Positive
    batch_size: Count
    gradient_penalty: NonNegative
    penalty_floor: Proportion
    updates_per_step: Positive
    every: Count
    updates: Count

    @model_validator(mode="wrap")
    @classmethod
    def _by_the_ratio(cls, values: Any, check: Callable[[Any], Self], info: ValidationInfo) -> Self:
        """Rounds are left out only if the user gave neither count."""
        if not (info.context and isinstance(values, dict)):
            return check(values)
        unset = [name for name in ("every", "updates") if values.get(name, 1) is None]
        own = check(values | dict.fromkeys(unset, 1))
        each_round = own.updates_per_step * info.context["round_steps"]
        counts = {"every": 1 / each_round if len(unset) == 2 else 1, "updates": each_round}
        return own.model_copy(update={name: max(1, round(counts[name])) for name in unset})
