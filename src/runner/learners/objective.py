"""What an algorithm hands to its learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
from torch import Tensor

from runner.config.schema import AlgorithmSettings, Count, CountOrZero, NonNegative
from runner.data.expert import Expert
from runner.data.transitions import Transitions
from runner.errors import InputError, RunError
from runner.runs.record import Clone


@dataclass(frozen=True)
class Cloning:
    """A loss on the distance between the actor's actions and the expert's."""

    expert: Transitions
    weight: float | Tensor = 1.0  # a tensor may change between rounds
    batch_size: int | None = None  # None takes the learner's
    start_steps: int = 0  # of cloning alone, before the learner acts
    sparsity: float = 0.0  # the weight of Σⱼ ‖W[:, j]‖ for the first layer, in cloning alone
    # For Box actions: a row whose squared error is beyond this counts less, and one within it more.
    robust: float = 0.0
    dropout: float = 0.0  # of an MLP's hidden ReLU units, in cloning alone

    @classmethod
    def alone(cls, expert: Transitions, clone: Clone) -> Self:
        return cls(expert, sparsity=clone.sparsity, robust=clone.robust, dropout=clone.dropout)


class CloningSettings(AlgorithmSettings):
    """For an algorithm that offers the cloned start and the cloning term."""

    # An algorithm gets numbers for these.
    bc_weight: NonNegative | Literal["auto"]
    bc_batch_size: Count | None
    bc_start_steps: CountOrZero | Literal["auto"]

    def cloning_steps(self, total_steps: int) -> int | Literal["auto"]:
        return self.bc_start_steps if self.bc_weight else 0

    def resolved(self, cloning_steps: int, cloning_weight: float) -> Self:
        found = {"bc_start_steps": cloning_steps, "bc_weight": cloning_weight}
        return self.model_copy(update={k: found[k] for k in found if getattr(self, k) == "auto"})

    def cloning(self, expert: Expert) -> Cloning | None:
        weight, sizes = float(self.bc_weight), (self.bc_batch_size, int(self.bc_start_steps))
        return Cloning(expert.buffer.storage, weight, *sizes) if weight else None

    def model_post_init(self, _: object) -> None:
        if self.bc_weight and "actions" not in self.needs():
            raise InputError(
                "algo.bc_weight clones actions, which algo.state_only leaves out. Drop one of them."
            )


@dataclass(frozen=True)
class Objective:
    # (N,) rewards, asked for when transitions are used, so that a learned reward is never stale.
    reward: Callable[[Transitions], Tensor] = lambda batch: batch.reward
    # Without this the environment's reward is dropped before it reaches the buffer.
    uses_task_reward: bool = False
    # A termination with a flag of success is stored as a truncation.
    success_goes_on: bool = False
    # For a reward that depends on the episode so far. It gets each step's transitions, one from
    # every environment, and its (N,) results are stored as their `reward`.
    arrival_reward: Callable[[Transitions], Tensor] | None = None
    # Transitions that an off-policy learner mixes into its batches.
    expert_replay: Transitions | None = None
    # They come into a batch with this as their stored `reward`, in place of their own.
    expert_reward: float | None = None
    # Its batches hold nothing else, so that it can be updated without ever acting.
    offline: bool = False
    # SAC's critics also descend this weight times the mean of Q(s, a), for the actor's own a.
    value_penalty: float = 0.0
    # Added to the actor's loss at each of its steps.
    cloning: Cloning | None = None
    # Any other scalar to add there, with this weight. Autograd adds it to the compiled update too.
    actor_loss: Callable[[], Tensor] | None = None
    actor_loss_weight: float = 1.0
    # The same for the critics' loss. It gets the critics, which have `value(obs)`, and the batch.
    critic_loss: Callable[[Any, Transitions], Tensor] | None = None

    def actor_terms(self) -> list[Tensor]:
        return [self.actor_loss_weight * self.actor_loss()] if self.actor_loss else []

    def critic_terms(self, critics: Any, batch: Transitions) -> list[Tensor]:
        return [self.critic_loss(critics, batch)] if self.critic_loss else []

    def rewards(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            rewards = self.reward(batch)
        if rewards.shape != batch.reward.shape:  # it would broadcast without a word
            raise RunError(
                f"The algorithm's reward has shape {tuple(rewards.shape)} for {len(batch)} "
                f"transitions. Return one number for each, with shape ({len(batch)},)."
            )
        return rewards
