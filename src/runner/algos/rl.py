"""`algo=rl`: the learner on the true reward, which is how experts are made."""

from runner.algos.base import Algorithm
from runner.config.schema import AlgorithmSettings
from runner.learners.objective import Objective


class Rl(Algorithm):
    class Settings(AlgorithmSettings):
        def needs(self) -> set[str]:
            return set()

    def objective(self) -> Objective:
        return Objective(uses_task_reward=True)
