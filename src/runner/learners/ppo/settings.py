"""PPO's settings. conf/learner/ppo.yaml has their defaults and meanings."""

from typing import Annotated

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
