"""SAC's batches: n-step transitions, with their rewards as they are now."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from runner.data.buffer import Buffer
from runner.data.transitions import Transitions
from runner.learners.objective import Objective
from runner.learners.sac.settings import SacSettings
from runner.learners.setup import Setup
from runner.learners.update import batches_at_once

log = logging.getLogger(__name__)

_AVERAGED_SAMPLES = 1000  # the memory of the expert's average reward
# Of a uniform choice's entropy. The paper's 0.98 would hold the policy near that choice.
_ENTROPY_SHARE = 0.2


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
    """`draw` refills `batches`, whose tensors are fixed parts of `drawn`.

    Neither buffer nor reward changes within a round, so one draw serves several updates.
    """

    def __init__(
        self, buffer: Buffer, settings: SacSettings, setup: Setup, objective: Objective
    ) -> None:
        self._buffer, self.objective, self._generator = buffer, objective, setup.generator
        self._n_envs, actions = setup.n_envs, buffer.encoder.actions
        usual = (
            -float(actions.size) if actions.continuous else _ENTROPY_SHARE * math.log(actions.size)
        )
        self.target_entropy = (
            usual if settings.target_entropy == "auto" else settings.target_entropy
        )
        count = batches_at_once(settings.gradient_steps, buffer.encoder)
        self._gamma, self._length = settings.gamma, settings.n_steps
        size = count * settings.batch_size
        self._window = buffer.encoder.allocate(self._length * size)  # step by step
        first = self._window[:size]
        last = first if self._length == 1 else buffer.encoder.allocate(size)
        self.drawn = Batch(first, last, first.rows.new_zeros(size), first.rows.new_zeros(size))
        # Dealt out like cards, so that the expert's samples at the front reach every batch.
        self.batches = [Batch._make(part[i::count] for part in self.drawn) for i in range(count)]
        self.expert_reward = first.rows.new_zeros(())  # a moving average

        device = buffer.encoder.device
        steps = torch.arange(self._length, device=device)[:, None]
        self._discount_after = settings.gamma ** torch.arange(self._length + 1.0, device=device)
        self._powers = self._discount_after[:-1, None]
        self._earlier = (steps > steps.T).float()  # (n, n); sums over the steps before each
        self._offsets = (steps * setup.n_envs).repeat(1, size)  # (n, B) rows from the first
        self._random, self._newest = torch.zeros_like(self._offsets[0]), buffer.filled.clone()
        self._before_first = torch.arange(-size, 0, device=device)
        self._ended = self._window.ended.view(self._length, size)

        # The critics learn what the expert's actions are worth before the actor finds them.
        source = objective.expert_replay
        front = count * settings.expert_rows(objective.offline)
        if source is not None and front and not source:
            log.info("learner.expert_share is unused: it needs actions and next observations.")
        self._expert, self._front = (source, front) if source else (first[:0], 0)
        self._offsets[1:, : self._front].fill_(torch.iinfo(torch.int64).max)  # single transitions
        self._averaged = self._front > 0 and settings.expert_value == "average"
        self._expert_horizon = 1 / (1 - self._gamma * (1 - self._expert.terminated.mean()))
        self._expert_targets = self.drawn.rewards[:front], self.drawn.discounts[:front]

    def prepare(self) -> None:
        """Tell the device where the ring ends. A CUDA graph could not do that."""
        self._newest.fill_(self._buffer.position - 1)

    def draw(self, temperature: Callable[[], Tensor]) -> None:
        self._random.random_(generator=self._generator)
        self._gather()
        if self.objective.expert_reward is not None:
            self._window.reward[: self._front].fill_(self.objective.expert_reward)
        self._sum_rewards(self.objective.rewards(self._window))
        if self._averaged:
            self._add_expert_value(temperature()[0] * self.target_entropy)

    def _gather(self) -> None:
        """Fill the window. A step that is not stored yet repeats the sample's first."""
        buffer, front = self._buffer, self._front
        filled = 1 if self.objective.offline else buffer.filled
        ages = self._random % filled  # in rows, from the newest transition
        self._stored = self._offsets <= ages
        rows = (self._offsets * self._stored - ages + self._newest) % buffer.capacity
        self._window.gather(buffer.storage, rows.view(-1))
        if front:
            self._window[:front].gather(self._expert, self._random[:front] % len(self._expert))

    def _sum_rewards(self, rewards: Tensor) -> None:
        """rewards = Σₖ γᵏ rₖ over a sample's n steps. Its discount is γⁿ, or 0 if it terminates."""
        drawn = self.drawn
        if self._length == 1:
            drawn.rewards.copy_(rewards)
            drawn.discounts.fill_(self._gamma)
        else:
            counted = self._stored & (self._earlier @ self._ended == 0)
            weights = self._powers * counted
            drawn.rewards.copy_((weights * rewards.view_as(weights)).sum(0))
            lengths = counted.sum(0)
            torch.index_select(self._discount_after, 0, lengths, out=drawn.discounts)
            drawn.last.gather(self._window, self._before_first.add(lengths, alpha=len(drawn.first)))
        drawn.discounts.addcmul_(drawn.discounts, drawn.last.terminated, value=-1)

    def _add_expert_value(self, entropy_bonus: Tensor) -> None:
        """In place of bootstrapping: what follows an expert's transition is worth the expert's
        average reward and SAC's entropy bonus at every step, until it terminates."""
        rewards, discounts = self._expert_targets
        self.expert_reward.lerp_(rewards.mean(), min(1, len(rewards) / _AVERAGED_SAMPLES))
        rewards.addcmul_(discounts, (entropy_bonus + self.expert_reward).mul_(self._expert_horizon))
        discounts.zero_()
