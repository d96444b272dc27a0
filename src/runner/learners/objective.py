"""What a learner optimises. The algorithm fills it in."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from runner.learners.transitions import Transitions


@dataclass
class Objective:
    # (N,) rewards, asked for when transitions are used, so that a learned reward is never stale.
    reward: Callable[[Transitions], Tensor] = lambda batch: batch.reward
    # Without this the environment's reward is dropped before it reaches the buffer.
    true_reward: bool = False
    # Adds the gradient of a further loss to the actor's, just before each of its steps.
    add_actor_gradients: Callable[[], None] = lambda: None
