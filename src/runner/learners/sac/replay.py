"""SAC's batches: n-step transitions, with their rewards as they are now."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from runner.data.buffer import Buffer
from runner.data.transitions import Sampler, Transitions
from runner.learners.base import Setup
from runner.learners.objective import Objective
from runner.learners.sac.settings import SacSettings

log = logging.getLogger(__name__)

_MOST_BATCHES = 8  # in one draw
_AVERAGED_SAMPLES = 1000  # the memory of the expert's average reward


class Batch(NamedTuple):
    """A sample is up to `n_steps` successive transitions of one environment, `first` to `last`.

    It is shorter where the episode ends, or where the buffer has no later transition yet.
    Its target is rewards + discounts × V(last.next_obs).
    """

    first: Transitions
    last: Transitions
    rewards: Tensor
    discounts: Tensor


class ReplaySampler:
    """`draw` refills `batches`, whose tensors are fixed.

    Neither buffer nor reward changes within a round of updates, and drawing several batches costs
    little more than drawing one. Images are the exception, and take room besides.
    """

    def __init__(
        self,
        buffer: Buffer,
        settings: SacSettings,
        setup: Setup,
        objective: Objective,
        target_entropy: float,
    ) -> None:
        self._buffer, self._objective, self._generator = buffer, objective, setup.generator
        self._target_entropy = target_entropy
        count = 1 if buffer.storage.images else math.gcd(settings.gradient_steps, _MOST_BATCHES)
        self._gamma, self._length = settings.gamma, settings.n_steps
        size = count * settings.batch_size
        self._window = buffer.encoder.allocate(self._length * size)  # step by step
        first = self._window[:size]
        last = first if self._length == 1 else buffer.encoder.allocate(size)
        self._all = Batch(first, last, first.rows.new_zeros(size), first.rows.new_zeros(size))
        # Dealt out like cards, so that the expert's samples at the front reach every batch.
        self.batches = [Batch._make(part[i::count] for part in self._all) for i in range(count)]
        self.expert_reward = first.rows.new_zeros(())  # a moving average

        device = buffer.encoder.device
        steps = torch.arange(self._length, device=device)[:, None]
        self._discount_after = settings.gamma ** torch.arange(self._length + 1.0, device=device)
        self._powers = self._discount_after[:-1, None]
        self._earlier = (steps > steps.T).float()  # (n, n); sums over the steps before each
        self._offsets = (steps * setup.n_envs).repeat(1, size)  # (n, B) rows from the first
        self._age = torch.zeros_like(self._offsets[0])  # rows from the newest transition
        self._before_first = torch.arange(-size, 0, device=device)
        self._ended = self._window.ended.view(self._length, size)

        # The critics learn what the expert's actions are worth before the actor finds them.
        source = objective.expert_replay
        front = count * round(settings.expert_share * settings.batch_size)
        self._expert = self._mix_in(source, slice(front)) if source and front else None
        self._averaged = self._expert is not None and settings.expert_value == "average"
        if source is not None and front and not source:
            log.info("learner.expert_share is unused: it needs actions and next observations.")

    def _mix_in(self, source: Transitions, front: slice) -> Sampler:
        """Make the samples at the front single transitions from `source`."""
        self._offsets[1:, front].fill_(torch.iinfo(torch.int64).max)
        self._expert_horizon = 1 / (1 - self._gamma * (1 - source.terminated.mean()))
        self._expert_targets = self._all.rewards[front], self._all.discounts[front]
        filled = self._age.new_full((), len(source))
        return Sampler(source, filled, self._all.first[front], self._generator)

    def draw(self, temperature: Callable[[], Tensor]) -> None:
        buffer, drawn = self._buffer, self._all
        self._age.random_(generator=self._generator).remainder_(buffer.filled)
        stored = self._offsets <= self._age
        rows = (self._offsets * stored).sub_(self._age).add_(buffer.newest)
        self._window.gather(buffer.storage, rows.remainder_(buffer.capacity).view(-1))
        if self._expert is not None:
            self._expert.draw()
        rewards = self._objective.rewards(self._window)
        if self._length == 1:
            drawn.rewards.copy_(rewards)
            drawn.discounts.fill_(self._gamma)
        else:
            counted = stored & (self._earlier @ self._ended == 0)
            weights = self._powers * counted
            torch.sum(weights * rewards.view_as(weights), 0, out=drawn.rewards)
            lengths = counted.sum(0)
            torch.index_select(self._discount_after, 0, lengths, out=drawn.discounts)
            drawn.last.gather(self._window, self._before_first.add(lengths, alpha=len(drawn.first)))
        drawn.discounts.addcmul_(drawn.discounts, drawn.last.terminated, value=-1)
        if self._averaged:
            self._add_expert_value(temperature() * self._target_entropy)

    def _add_expert_value(self, entropy_bonus: Tensor) -> None:
        """In place of bootstrapping: what follows an expert's transition is worth the expert's
        average reward and SAC's entropy bonus at every step, until it terminates."""
        rewards, discounts = self._expert_targets
        self.expert_reward.lerp_(rewards.mean(), min(1, len(rewards) / _AVERAGED_SAMPLES))
        rewards.addcmul_(discounts, (entropy_bonus + self.expert_reward).mul_(self._expert_horizon))
        discounts.zero_()
