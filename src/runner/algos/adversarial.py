"""What GAIL and AIRL share: a discriminator pays the learner for passing as the expert."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from runner.algos.base import Algorithm
from runner.algos.discriminator.networks import DiscriminatorSettings
from runner.algos.discriminator.update import Batches, Discriminator
from runner.config.schema import AlgorithmSettings, NonNegative
from runner.data.transitions import Transitions
from runner.devices.graphs import Graph
from runner.learners.objective import Cloning, Objective

# From the logit. log D − log(1 − D) is the logit itself, and −log(1 − D) is its softplus.
REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": lambda logit: logit,
    "positive": torch.nn.functional.softplus,
}


class AdversarialSettings(AlgorithmSettings):
    reward: Literal["logit", "positive"]
    absorbing: bool
    state_only: bool
    bc_weight: NonNegative
    discriminator: DiscriminatorSettings


class Adversarial(Algorithm):
    """Termination leads to an absorbing state with a learned reward (Kostrikov et al., 2019).

    Otherwise the reward's sign alone would decide whether ending an episode pays. That state
    loops on itself, so it needs no place in the policy's input: it counts as 1 / (1 − γ) samples
    for the discriminator, and a terminal transition earns γ / (1 − γ) times its reward.
    """

    settings: AdversarialSettings

    def objective(self) -> Objective:
        settings, replay = self.settings, self.expert.with_successor
        cloning = Cloning(self.expert.buffer.storage, settings.bc_weight)
        return Objective(
            reward=self.reward,
            expert_replay=replay[:0] if settings.state_only else replay,
            cloning=cloning if settings.bc_weight else None,
        )

    def build(self) -> None:
        expert, learner, generator = self.expert, self.learner, self.generator
        batches = Batches(expert.buffer, learner.buffer, self.settings.discriminator, generator)
        batches.absorbing_share[0].fill_(self._absorbing_share(expert.termination_rate))
        self.discriminator = self.build_discriminator(batches)
        self._graph = Graph(self.device) if learner.path.graphed else None

    @abstractmethod
    def build_discriminator(self, batches: Batches) -> Discriminator: ...

    def update(self, rate_factor: float) -> dict[str, Tensor]:
        learner, settings = self.learner, self.settings.discriminator
        if learner.rounds % settings.every == 0:
            share = self._absorbing_share(learner.buffer.termination_rate)
            self.discriminator.batches.absorbing_share[1].fill_(share)
            self.discriminator.adam.set_rate(settings.learning_rate * rate_factor)
            self._graph.run(
                self.discriminator.update
            ) if self._graph else self.discriminator.update()
        return {}  # `metrics` works them out only when they are logged

    def reward(self, batch: Transitions) -> Tensor:
        reward_of = REWARDS[self.settings.reward]
        absorbing = reward_of(self.discriminator.absorbing_score)
        weight = self.learner.settings.gamma * self._horizon
        return reward_of(self.logit(batch)).addcmul_(batch.terminated, absorbing, value=weight)

    def logit(self, batch: Transitions) -> Tensor:
        return self.discriminator.score(batch)

    def metrics(self) -> dict[str, Tensor]:
        return self.discriminator.metrics() | super().metrics()

    def weights(self) -> dict[str, Tensor]:
        return self.discriminator.network.state_dict(prefix="discriminator.") | super().weights()

    @property
    def _horizon(self) -> float:
        return 1 / (1 - self.learner.settings.gamma) if self.settings.absorbing else 0.0

    def _absorbing_share(self, termination_rate: float) -> float:
        samples = termination_rate * self._horizon  # for each real transition
        return samples / (1 + samples)
