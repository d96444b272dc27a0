"""What GAIL and AIRL share: a discriminator pays the learner for passing as the expert."""

import logging
from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar, Literal

from torch import Tensor

from runner.algos.base import Algorithm
from runner.algos.discriminator.batches import Batches
from runner.algos.discriminator.learned_reward import Reads, RewardForm, reward_of, saved_reward
from runner.algos.discriminator.settings import DiscriminatorSettings
from runner.algos.discriminator.update import Discriminator
from runner.config.schema import NonNegative, Positive
from runner.data.transitions import Transitions
from runner.learners.objective import CloningSettings, Objective
from runner.policy.shared_encoder import as_features

log = logging.getLogger(__name__)


class AdversarialSettings(CloningSettings):
    reward: Literal["logit", "positive"]
    reward_clip: Positive | None
    absorbing: bool
    absorbing_state: Literal["last", "shared"] | None
    state_only: bool
    task_reward_weight: NonNegative
    discriminator: DiscriminatorSettings


class Adversarial(Algorithm):
    """Termination leads to an absorbing state with a learned reward (Kostrikov et al., 2019).

    Otherwise the reward's sign alone would decide whether ending an episode pays. That state
    loops on itself, so it needs no place in the policy's input: it counts as 1 / (1 − γ) samples
    for the discriminator, and a terminal transition earns γ / (1 − γ) times its reward. It is
    either the terminal transition itself, so that endings differ, or one state that all share.
    """

    settings: AdversarialSettings
    stored = ("discriminator",)
    usual_absorbing_state: ClassVar[Literal["last", "shared"]] = "last"

    def build_reward(self) -> None:
        expert, state = self.expert, self.settings.absorbing_state or self.usual_absorbing_state
        if state == "last" and expert.termination_rate and not len(expert.buffer.terminal_rows):
            state = "shared"
            log.warning(
                "The expert's episodes terminate, but none of their last transitions is among "
                "those in use, so all endings share one absorbing state. Lower demos.subsample, "
                "or add next observations."
            )
        self._absorbing_state, self.discriminator = state, self.build_discriminator()

    @abstractmethod
    def build_discriminator(self) -> Discriminator: ...

    def objective(self) -> Objective:
        settings, replay = self.settings, self.expert.with_successor
        mixes = settings.task_reward_weight > 0
        replay = replay if "actions" in settings.needs() else replay[:0]
        return Objective(
            reward=self.reward,
            uses_task_reward=mixes,
            # If the expert stops short of it, a success would be the end that gives a learner away.
            success_goes_on=not (mixes or self.expert.termination_rate),
            expert_replay=None if mixes else replay,  # the expert's rows carry no task reward
            cloning=settings.cloning(self.expert),
        )

    def build(self) -> None:
        kind = self.discriminator.ending_batches if self._absorbing_state == "last" else Batches
        buffers = self.expert.buffer, self.learner.buffer
        self.discriminator.draw_from(kind(*buffers, self.settings.discriminator, self.generator))
        self._graph = self.setup.graphs.new("discriminator")
        if self.policy.io.shares_encoder:  # as the saved policy has it, which also changes slowly
            with_next = "next_observations" in self.settings.needs()
            self.discriminator.view = partial(as_features, self.learner.kept, with_next=with_next)

    def update(self, rate_factor: float) -> dict[str, Tensor]:
        learner, settings = self.learner, self.settings.discriminator
        if learner.rounds % settings.every == 0:
            batches = self.discriminator.batches
            rates = self.expert.termination_rate, batches.learner_termination_rate()
            batches.prepare([self._absorbing_share(rate) for rate in rates])
            self.discriminator.adam.set_rate(settings.learning_rate * rate_factor)
            self.discriminator.update(self._graph)
        return {}  # `metrics` works them out only when they are logged

    def reward(self, batch: Transitions) -> Tensor:
        rewards = self._reward_of(self.logit(batch))
        own = self._absorbing_state == "last"
        absorbing = rewards if own else self._reward_of(self.discriminator.absorbing_score)
        weight = self.setup.learner.gamma * self._horizon
        rewards.addcmul_(batch.terminated, absorbing, value=weight)
        mixed = self.settings.task_reward_weight
        return rewards.add_(batch.reward, alpha=mixed) if mixed else rewards

    def saved_reward(self, reads: Reads, scorer: str) -> dict[str, Any]:
        """`scorer` names the part of the network that is the reward."""
        settings = self.settings
        form = RewardForm(
            reads=reads,
            network=settings.discriminator,
            kind=settings.reward,
            clip=settings.reward_clip,
            absorbing_state=self._absorbing_state,
            absorbing_weight=self.setup.learner.gamma * self._horizon,
        )
        return saved_reward(
            form, getattr(self.discriminator.network, scorer), self.encoder.residual
        )

    def logit(self, batch: Transitions) -> Tensor:
        return self.discriminator.score(batch)

    def metrics(self) -> dict[str, Tensor]:
        return self.discriminator.metrics() | super().metrics()

    def weights(self) -> dict[str, Tensor]:
        return self.discriminator.network.state_dict(prefix="discriminator.") | super().weights()

    def _reward_of(self, logits: Tensor) -> Tensor:
        return reward_of(logits, self.settings.reward, self.settings.reward_clip)

    @property
    def _horizon(self) -> float:
        return 1 / (1 - self.setup.learner.gamma) if self.settings.absorbing else 0.0

    def _absorbing_share(self, termination_rate: float) -> float:
        samples = termination_rate * self._horizon  # for each real transition
        return samples / (1 + samples)
