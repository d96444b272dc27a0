"""`algo=bc`: behavioural cloning. It never acts, so a step is one gradient step."""

from runner.algos.base import Algorithm
from runner.config.schema import AlgorithmSettings
from runner.envs.pool import EnvPool
from runner.learners.objective import Cloning, Objective


class Bc(Algorithm):
    capturable = takes_residuals = True

    class Settings(AlgorithmSettings):
        def cloning_steps(self, total_steps: int) -> int:
            return total_steps

    step_unit = "gradient"
    stored = ("adam",)
    clones = True

    def objective(self) -> Objective:
        return Objective(offline=True)

    def build(self) -> None:
        cloning = Cloning.alone(self.expert.buffer.storage, self.setup.clone)
        self._cloner = self.learner.cloner(cloning, steps=1)
        self.adam = self._cloner.adam

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        self._losses = self.learner.clone(self._cloner, rate_factor)
