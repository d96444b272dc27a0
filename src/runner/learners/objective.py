"""What an algorithm hands to its learner."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from runner.data.transitions import Transitions
from runner.errors import RunError


@dataclass(frozen=True)
class Objective:
    # (N,) rewards, asked for when transitions are used, so that a learned reward is never stale.
    reward: Callable[[Transitions], Tensor] = lambda batch: batch.reward
    # Without this the environment's reward is dropped before it reaches the buffer.
    uses_task_reward: bool = False
    # Transitions that an off-policy learner mixes into its batches.
    expert_replay: Transitions | None = None
    # A scalar that is added, with this weight, to the actor's loss at each of its steps.
    actor_loss: Callable[[], Tensor] | None = None
    actor_loss_weight: float = 1.0

    @torch.no_grad()
    def rewards(self, batch: Transitions) -> Tensor:
        rewards = self.reward(batch)
        if rewards.shape != batch.reward.shape:  # it would broadcast without a word
            raise RunError(
                f"The algorithm's reward has shape {tuple(rewards.shape)} for {len(batch)} "
                f"transitions. Return one number for each, with shape ({len(batch)},)."
            )
        return rewards

    def add_actor_gradients(self, parameters: Iterable[Tensor]) -> None:
        if self.actor_loss is None:
            return
        parameters = list(parameters)
        with torch.enable_grad():
            gradients = torch.autograd.grad(self.actor_loss(), parameters, materialize_grads=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            parameter.grad.add_(gradient, alpha=self.actor_loss_weight)
