"""`algo=rl`: the learner on the environment's reward, or on one that an earlier run learned."""

from typing import Any

from runner.algos.base import Algorithm
from runner.algos.discriminator.learned_reward import LearnedReward, saved_reward
from runner.config.schema import AlgorithmSettings
from runner.learners.objective import Objective


class Rl(Algorithm):
    class Settings(AlgorithmSettings):
        trains_on_given_reward = True

        def needs(self) -> set[str]:
            return set()

    def objective(self) -> Objective:
        if self.setup.reward is None:
            return Objective(uses_task_reward=True)
        self.network = LearnedReward(self.setup.reward, self.encoder)
        return Objective(reward=self.network.forward)

    def learned_reward(self) -> dict[str, Any] | None:
        if self.setup.reward is None:
            return None
        return saved_reward(self.network.form, self.network.scorer)
