"""`algo=sqil`: soft Q imitation learning (Reddy et al., 2020).

The expert's transitions earn 1 and the learner's own 0, so the way to earn is to get back to where
the expert has been. No reward is negative, and so ending an episode never pays.
"""

import runner


class Sqil(runner.Algorithm):
    class Settings(runner.CloningSettings):
        def needs(self) -> set[str]:
            return {"observations", "actions", "next_observations"}

        def check_learner(self, learner: runner.LearnerSettings) -> None:
            if not round(getattr(learner, "expert_share", 0) * learner.batch_size):
                raise runner.InputError(
                    "algo=sqil rewards only the expert's transitions, so it needs a learner that "
                    "replays them. Use learner=sac, with a learner.expert_share such as 0.5."
                )

    settings: Settings

    def objective(self) -> runner.Objective:
        replay = self.expert.with_successor
        replay.reward.fill_(1)  # the learner stores its own with 0
        return runner.Objective(expert_replay=replay, cloning=self.settings.cloning(self.expert))
