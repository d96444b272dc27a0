"""`algo=rl`: the learner on the true reward, which is how experts are made."""

from runner.algos.base import Algorithm
from runner.envs.pool import EnvPool
from runner.learners.base import Learner


class Rl(Algorithm):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        learner.objective.true_reward = True

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        self.learner.collect(envs)
        if self.learner.due:
            self.learner.update(rate_factor)
