"""`algo=sqil`: soft Q imitation learning (Reddy et al., 2020).

The expert's transitions earn 1 and the learner's own 0, so the way to earn is to get back to where
the expert has been. No reward is negative, and so ending an episode never pays.
"""

import runner


class Sqil(runner.Algorithm):
    capturable = True

    class Settings(runner.CloningSettings):
        def needs(self) -> set[str]:
            return {"observations", "actions", "next_observations"}

        def check_learner(self, learner: runner.LearnerSettings) -> None:
            if not learner.expert_rows():
                raise runner.InputError(
                    "algo=sqil rewards only the expert's transitions, so it needs a learner that "
                    "replays them. Use learner=sac, with a learner.expert_share such as 0.5."
                )

    settings: Settings

    def objective(self) -> runner.Objective:
        replay, cloning = self.expert.with_successor, self.settings.cloning(self.expert)
        return runner.Objective(expert_replay=replay, expert_reward=1.0, cloning=cloning)
