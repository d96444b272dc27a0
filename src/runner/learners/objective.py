"""What an algorithm hands to its learner."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from runner.data.transitions import Transitions
from runner.errors import RunError


@dataclass(frozen=True)
class Cloning:
    """A loss on the distance between the actor's actions and the expert's."""

    expert: Transitions
    weight: float | Tensor = 1.0  # a tensor may change between rounds
    batch_size: int | None = None  # None takes the learner's
    start_steps: int = 0  # of cloning alone, before the learner acts


@dataclass(frozen=True)
class Objective:
    # (N,) rewards, asked for when transitions are used, so that a learned reward is never stale.
    reward: Callable[[Transitions], Tensor] = lambda batch: batch.reward
    # Without this the environment's reward is dropped before it reaches the buffer.
    uses_task_reward: bool = False
    # Transitions that an off-policy learner mixes into its batches.
    expert_replay: Transitions | None = None
    # Added to the actor's loss at each of its steps.
    cloning: Cloning | None = None
    # Any other scalar to add, with this weight. It needs autograd, and so the torch update.
    actor_loss: Callable[[], Tensor] | None = None
    actor_loss_weight: float = 1.0

    def rewards(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            rewards = self.reward(batch)
        if rewards.shape != batch.reward.shape:  # it would broadcast without a word
            raise RunError(
                f"The algorithm's reward has shape {tuple(rewards.shape)} for {len(batch)} "
                f"transitions. Return one number for each, with shape ({len(batch)},)."
            )
        return rewards
