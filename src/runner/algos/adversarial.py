"""`algo=gail` and `algo=airl`: a discriminator pays the learner for passing as the expert."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from runner.algos.base import Algorithm
from runner.algos.discriminator import Batches, Discriminator
from runner.algos.expert import Expert
from runner.algos.fast_discriminator import FastDiscriminator
from runner.algos.networks import AirlNetwork, GailNetwork, Network
from runner.config import AdversarialConfig
from runner.devices.graphs import Graphed
from runner.envs.pool import EnvPool
from runner.learners.base import Learner
from runner.learners.transitions import Transitions

# From the logit. log D − log(1 − D) is the logit itself, and −log(1 − D) is its softplus.
REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": lambda logit: logit,
    "positive": torch.nn.functional.softplus,
}


class Adversarial(Algorithm):
    """Termination leads to an absorbing state with a learned reward (Kostrikov et al., 2019).

    Otherwise the reward's sign alone would decide whether ending an episode pays. That state
    loops on itself, so it needs no place in the policy's input: it counts as 1 / (1 − γ) samples
    for the discriminator, and a terminal transition earns γ / (1 − γ) times its reward.
    """

    def __init__(self, config: AdversarialConfig, learner: Learner, expert: Expert) -> None:
        super().__init__(learner)
        self._config, self._expert = config, expert
        self._reward_of = REWARDS[config.reward]
        self._horizon = 1 / (1 - learner.gamma) if config.absorbing else 0.0
        self._updated = False

        size = config.discriminator.batch_size
        batches = Batches(expert.buffer.sampler(size), learner.buffer.sampler(size))
        batches.absorbing_share[0].fill_(self._absorbing_share(expert.termination_rate))
        self.discriminator = self._build_discriminator(batches)
        self._update: Callable[[], None] = self.discriminator.update
        if learner.graphed:
            self._update = Graphed(self._update, learner.encoder.device)

        learner.objective.reward = self.reward
        learner.replay_also(
            expert.with_successor[:0] if config.state_only else expert.with_successor
        )
        if config.bc_weight:
            self._cloning = expert.buffer.sampler(learner.model.batch_size)
            learner.objective.add_actor_gradients = self._add_cloning_gradients

    @abstractmethod
    def _build_discriminator(self, batches: Batches) -> Discriminator: ...

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        learner, settings = self.learner, self._config.discriminator
        learner.collect(envs)
        if not learner.due:
            return
        if learner.rounds % settings.every == 0:
            share = self._absorbing_share(learner.buffer.termination_rate)
            self.discriminator.batches.absorbing_share[1].fill_(share)
            self.discriminator.adam.set_rate(settings.learning_rate * rate_factor)
            for _ in range(settings.updates):
                self._update()
            self._updated = True
        learner.update(rate_factor)

    def reward(self, batch: Transitions) -> Tensor:
        absorbing = self._reward_of(self.discriminator.absorbing_score)
        weight = self.learner.gamma * self._horizon
        return self._reward_of(self._logit(batch)).addcmul_(
            batch.terminated, absorbing, value=weight
        )

    def _logit(self, batch: Transitions) -> Tensor:
        return self.discriminator.score(batch)

    def _add_cloning_gradients(self) -> None:
        _, gradients = self.learner.cloning_gradients(self._cloning.draw())
        for parameter, gradient in zip(self.learner.actor_parameters(), gradients, strict=True):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            parameter.grad.add_(gradient, alpha=self._config.bc_weight)

    def _absorbing_share(self, termination_rate: float) -> float:
        samples = termination_rate * self._horizon  # for each real transition
        return samples / (1 + samples)

    def metrics(self) -> dict[str, Tensor]:
        return (self.discriminator.metrics() if self._updated else {}) | super().metrics()

    def weights(self) -> dict[str, Tensor]:
        return self.discriminator.network.state_dict(prefix="discriminator.")

    def constants(self) -> dict[str, Any]:
        return {"demonstrations": self._expert.buffer.storage.tensors}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"discriminator": self.discriminator.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.discriminator.load_state_dict(state["discriminator"])


class Gail(Adversarial):
    def _build_discriminator(self, batches: Batches) -> Discriminator:
        settings, learner = self._config.discriminator, self.learner
        network = GailNetwork(learner, settings, self._config.state_only)
        network.to(learner.encoder.device)
        return (FastDiscriminator if learner.fast else Discriminator)(network, settings, batches)


class Airl(Adversarial):
    def _build_discriminator(self, batches: Batches) -> Discriminator:
        settings = self._config.discriminator
        network: Network = AirlNetwork(self.learner, settings)
        return Discriminator(network.to(self.learner.encoder.device), settings, batches)

    def _logit(self, batch: Transitions) -> Tensor:
        """f − log π. The second term is an entropy bonus, and SAC adds that itself, for the
        actions that it would take now and not for the old ones in its buffer."""
        score = self.discriminator.score(batch)
        return score + self.discriminator.network.offset(batch) if self.learner.on_policy else score
