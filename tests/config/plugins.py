"""A user's own classes, for the tests. Name them as `config.plugins.Name`."""

from dataclasses import replace

import torch

import runner
from runner.algos.gail import Gail
from runner.learners.sac import Sac


class Constant(runner.Algorithm):
    class Settings(runner.AlgorithmSettings):
        bonus: float = 1.0

    def objective(self):
        return runner.Objective(reward=lambda batch: torch.zeros_like(batch.reward) + self.bonus)

    def build(self):
        self.bonus, self.rounds = self.settings.bonus, 0

    def update(self, rate_factor):
        self.rounds += 1
        return {"constant/rounds": torch.tensor(float(self.rounds))}


class Column(Constant):
    def objective(self):
        return runner.Objective(reward=lambda batch: batch.reward[:, None])


class Shy(Constant):
    def objective(self):
        return runner.Objective(actor_loss=self.size_of_the_means, actor_loss_weight=100)

    def size_of_the_means(self):
        return self.learner.model.actor.mu.bias.square().sum()


class Opinionated(Gail):
    """With a term for the actor and one for the critics."""

    def objective(self):
        return replace(
            super().objective(),
            actor_loss=lambda: self.policy.actor.outputs(self.expert.buffer.storage.obs).std(),
            actor_loss_weight=3,
            critic_loss=lambda critics, batch: (critics.value(batch.obs) - 2).square().mean(),
        )


class Replaying(Constant):
    """It pays the expert's rows by writing into them, once the learner is there."""

    def objective(self):
        return runner.Objective(expert_replay=self.expert.with_successor)

    def build(self):
        self.expert.with_successor.reward.fill_(7)
        self.sampler = self.learner.buffer.sampler(4, self.generator)

    def update(self, rate_factor):
        return {"replaying/own": self.sampler.draw().reward.max()}


class Unfinished(runner.Algorithm):
    pass


class ScaledSac(Sac):
    class Settings(Sac.Settings):
        rate_scale: float

    def update(self, rate_factor):
        super().update(rate_factor * self.settings.rate_scale)
