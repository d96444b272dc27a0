"""`algo=bc`: behavioural cloning. It never acts, so a step is one gradient step."""

from runner.algos.base import Algorithm
from runner.envs.pool import EnvPool
from runner.learners.objective import Cloning, Objective


class Bc(Algorithm):
    step_unit = "gradient"

    def objective(self) -> Objective:
        return Objective()

    def build(self) -> None:
        self._cloner = self.learner.actor.cloner(Cloning(self.expert.buffer.storage), steps=1)
        self.adam = self._cloner.adam  # so that it is in the checkpoint

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        self._cloner.run(self.learner.settings.learning_rate * rate_factor)
        self._losses = {"train/bc_loss": self._cloner.loss}
        self.learner.steps += 1
