"""GAIL with a plug-in's own term in the actor's loss, for `speed.py`."""

from dataclasses import replace

from torch import Tensor

import runner
from runner.algos.gail import Gail


class Gentle(Gail):
    def build(self) -> None:
        super().build()
        self.sampler = self.learner.buffer.sampler(self.setup.learner.batch_size, self.generator)

    def objective(self) -> runner.Objective:
        return replace(super().objective(), actor_loss=self.size, actor_loss_weight=0.01)

    def size(self) -> Tensor:
        """Of the actor's outputs, on a batch of its own."""
        return self.policy.actor.outputs(self.sampler.draw().obs).square().mean()
