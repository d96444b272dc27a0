"""`algo=rl`: the learner on the environment's reward, or on one that an earlier run learned."""

from typing import Any

from runner.algos.base import Algorithm
from runner.algos.discriminator.learned_reward import LearnedReward, saved_reward
from runner.config.schema import AlgorithmSettings
from runner.learners.objective import Objective


class Rl(Algorithm):
    capturable = True

    class Settings(AlgorithmSettings):
        trains_on_given_reward = True

        def needs(self) -> set[str]:
            return set()

    network: LearnedReward | None = None

    def build_reward(self) -> None:
        if isinstance(self.setup.reward, LearnedReward):
            self.network = self.setup.reward

    def objective(self) -> Objective:
        return Objective(self.network.forward) if self.network else Objective(uses_task_reward=True)

    def learned_reward(self) -> dict[str, Any] | None:
        network = self.network
        return saved_reward(network.form, network.scorer, network.residual) if network else None
