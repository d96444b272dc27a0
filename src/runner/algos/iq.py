"""`algo=iq`: inverse soft Q-learning with the χ² regulariser (Garg et al., 2021).

A critic implies the reward r = Q(s, a) − γ V(s'), and learns by descending

    −mean_expert r  +  mean (V(s) − γ V(s'))  +  mean r² / 4α

where a plain mean is over the whole batch, of which the share p is the expert's. V(s') comes from
the target critics, and so has no gradient. Completing the square, 4α times that loss is

    mean (r − r*)²  +  4α mean Q(s, a ~ π)  +  a constant

with r* = 2α / p for the expert's transitions and 0 for the learner's. That is SAC's own loss for
the reward r*, with a value penalty, and so the compiled update serves here too.

At its optimum the learner's steps earn −2α, which would make it end its episodes at once. With
`absorbing`, the reward that an episode ends on repeats for ever (Al-Hafez et al., 2023).
"""

from pydantic import PositiveFloat
from torch import Tensor

import runner


class Iq(runner.Algorithm):
    class Settings(runner.CloningSettings):
        alpha: PositiveFloat
        absorbing: bool
        offline: bool

        def needs(self) -> set[str]:
            return {"observations", "actions", "next_observations"}

        def check_learner(self, learner: runner.LearnerSettings) -> None:
            if not hasattr(learner, "expert_share"):
                raise runner.InputError(
                    f"algo=iq trains soft Q functions, and learner={learner.name} has none. "
                    "Use learner=sac."
                )
            if not self.share(learner):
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

        def share(self, learner: runner.LearnerSettings) -> float:
            """The p above."""
            rows = round(learner.model_dump()["expert_share"] * learner.batch_size)
            return 1.0 if self.offline else rows / learner.batch_size

    settings: Settings

    def objective(self) -> runner.Objective:
        return runner.Objective(
            reward=self.target,
            expert_replay=self.expert.with_successor,
            offline=self.settings.offline,
            value_penalty=4 * self.settings.alpha,
            cloning=self.settings.cloning(self.expert),
        )

    def build(self) -> None:
        """The learner stores its own transitions with a reward of 0."""
        share = self.settings.share(self.learner.settings)
        self.expert.with_successor.reward.fill_(2 * self.settings.alpha / share)

    def target(self, batch: runner.Transitions) -> Tensor:
        """(N,) r*, and after a termination the value of earning r* − 2α for ever."""
        if not self.settings.absorbing:
            return batch.reward
        gamma, earned = self.learner.settings.gamma, batch.reward - 2 * self.settings.alpha
        return batch.reward + gamma / (1 - gamma) * batch.terminated * earned
