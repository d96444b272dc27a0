"""A user's own classes, for the tests. Name them as `config.plugins.Name`."""

import torch

import runner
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


class Unfinished(runner.Algorithm):
    pass


class ScaledSac(Sac):
    class Settings(Sac.Settings):
        rate_scale: float

    def update(self, rate_factor):
        super().update(rate_factor * self.settings.rate_scale)
