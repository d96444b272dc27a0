"""PPO's settings. conf/learner/ppo.yaml has their defaults and meanings."""

from typing import Annotated, Any

from pydantic import Field

from runner.config.schema import Count, Fraction, LearnerSettings, NonNegative, Positive


class PpoSettings(LearnerSettings):
    n_steps: Annotated[int, Field(ge=2)]
    n_epochs: Count
    gae_lambda: Fraction
    clip_range: Positive
    ent_coef: NonNegative
    vf_coef: NonNegative
    max_grad_norm: Positive
    log_std_init: float
    reward_scale: Positive

    @property
    def round_length(self) -> int:
        return self.n_steps

    def sb3_arguments(self, sb3_class: str) -> dict[str, Any]:
        names = {"learning_rate", "batch_size", "gamma", "gae_lambda", "n_steps", "n_epochs"}
        names |= {"clip_range", "ent_coef", "vf_coef", "max_grad_norm"}
        own = {"policy_kwargs": {"log_std_init": self.log_std_init}}
        return self.model_dump(include=names) | own
