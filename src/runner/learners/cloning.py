"""How an actor learns from an expert's actions: as a term of its loss, or from those alone."""

import torch
from torch import Tensor

from runner.learners.objective import Cloning
from runner.learners.setup import Setup
from runner.learners.update import training_mode
from runner.nn.adam import Adam


class CloningTerm:
    """With the expert's rows for `steps` gradient steps. Without `cloning` it adds nothing."""

    def __init__(self, setup: Setup, cloning: Cloning | None, steps: int) -> None:
        self.actor, self.cloning, self._generator = setup.policy.actor, cloning, setup.generator
        size = (cloning.batch_size or setup.learner.batch_size) if cloning else 0
        self.rows = self.actor.flat.values.new_zeros(steps, size, dtype=torch.int64)

    def draw(self) -> None:
        if self.cloning:
            self.rows.random_(len(self.cloning.expert), generator=self._generator)

    def added_to(self, loss: Tensor, step: int) -> Tensor:
        if not (cloning := self.cloning):
            return loss
        return loss + cloning.weight * self.actor.cloning_loss(cloning.expert[self.rows[step]])


class Cloner:
    """Behavioural cloning: `run` makes `steps` gradient steps on the cloning loss alone."""

    def __init__(self, setup: Setup, cloning: Cloning, steps: int) -> None:
        self.term, self.adam = CloningTerm(setup, cloning, steps), Adam(setup.policy.actor.flat)
        self.loss = self.adam.rate.new_zeros(())  # of the last step
        self._graph = setup.graphs.new("cloning")

    def run(self, rate: float) -> None:
        self.adam.set_rate(rate)
        self._graph(self._round)

    def _round(self) -> None:
        self.term.draw()
        self._descend()

    def _descend(self) -> None:
        with training_mode(self.term.actor.io.is_custom, self.adam.flat.module):
            for step in range(len(self.term.rows)):
                loss = self.term.added_to(torch.zeros_like(self.loss), step)
                self.adam.descend(loss)
                self.loss.copy_(loss.detach())
