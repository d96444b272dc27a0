"""`algo=iq`: inverse soft Q-learning with the χ² regulariser (Garg et al., 2021).

A critic implies the reward r = Q(s, a) − γ V(s'), and learns by descending

    −mean_expert r  +  mean (V(s) − γ V(s'))  +  mean r² / 4α

where a plain mean is over the whole batch, of which the share p is the expert's. V(s') comes from
the target critics, and so has no gradient. Completing the square, 4α times that loss is

    mean (r − r*)²  +  4α mean Q(s, a ~ π)  +  a constant

with r* = 2α / p for the expert's transitions and 0 for the learner's. That is SAC's own loss for
the reward r*, with a value penalty.

At its optimum the learner's steps earn −2α, which would make it end its episodes at once. With
`absorbing`, the reward that an episode ends on repeats for ever (Al-Hafez et al., 2023).

With `first_states`, the middle term is (1 − γ) mean V(s₀), which has the same expectation. As in
the authors' code, any of the expert's states counts as a first one. The learner's steps earn 0.
"""

from typing import Any

from pydantic import PositiveFloat
from torch import Tensor

import runner


class Iq(runner.Algorithm):
    capturable = True

    class Settings(runner.CloningSettings):
        alpha: PositiveFloat
        absorbing: bool
        offline: bool
        first_states: bool

        def needs(self) -> set[str]:
            return {"observations", "actions", "next_observations"}

        def check_learner(self, learner: runner.LearnerSettings) -> None:
            if not hasattr(learner, "expert_share"):
                raise runner.InputError(
                    f"algo=iq trains soft Q functions, and learner={learner.name} has none. "
                    "Use learner=sac."
                )
            if not learner.expert_rows(self.offline):
                raise runner.InputError(
                    "algo=iq needs the expert's transitions in every batch. "
                    "Raise learner.expert_share, to 0.5 for example."
                )
            values = learner.model_dump()
            for key, value in {"n_steps": 1, "expert_value": "bootstrap"}.items():
                if values[key] != value:
                    raise runner.InputError(
                        f"algo=iq reads its reward from one step of the critics, which "
                        f"learner.{key}={values[key]} would change. Set learner.{key}={value}."
                    )

    settings: Settings

    def build_reward(self) -> None:
        self._starts = self.expert.buffer.sampler(self.setup.learner.batch_size, self.generator)

    def objective(self) -> runner.Objective:
        settings, learner = self.settings, self.setup.learner
        share = learner.expert_rows(settings.offline) / learner.batch_size
        return runner.Objective(
            reward=self.target,
            expert_replay=self.expert.with_successor,
            expert_reward=2 * settings.alpha / share,
            offline=settings.offline,
            value_penalty=0 if settings.first_states else 4 * settings.alpha,
            critic_loss=self.value_of_first_states if settings.first_states else None,
            cloning=settings.cloning(self.expert),
        )

    def value_of_first_states(self, critics: Any, _: runner.Transitions) -> Tensor:
        """4α (1 − γ) mean Q(s₀, a ~ π)"""
        weight = 4 * self.settings.alpha * (1 - self.setup.learner.gamma)
        return weight * critics.value(self._starts.draw().obs).mean()

    def target(self, batch: runner.Transitions) -> Tensor:
        """(N,) r*, and after a termination the value of earning that step's reward for ever."""
        settings, gamma = self.settings, self.setup.learner.gamma
        if not settings.absorbing:
            return batch.reward
        earned = batch.reward if settings.first_states else batch.reward - 2 * settings.alpha
        return batch.reward + gamma / (1 - gamma) * batch.terminated * earned
