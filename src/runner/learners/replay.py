"""SAC's batches: n-step transitions, with their rewards as they are now."""

from collections.abc import Callable

import torch
from torch import Tensor

from runner.config import SacConfig
from runner.learners.buffer import Buffer
from runner.learners.objective import Objective
from runner.learners.transitions import Sampler, Transitions

_AVERAGED_SAMPLES = 1000  # the memory of the expert's average reward


class ReplaySampler:
    """`draw` fills fixed tensors, such that a target is rewards + discounts × V(last.next_obs).

    A sample is up to `n_steps` successive transitions of one environment, from `first` to `last`.
    It is shorter where the episode ends, or where the buffer has no later transition yet.
    """

    def __init__(
        self, buffer: Buffer, config: SacConfig, n_envs: int, objective: Objective
    ) -> None:
        self._buffer, self._objective = buffer, objective
        self._gamma, self._length, size = config.gamma, config.n_steps, config.batch_size
        self._window = buffer.encoder.allocate(self._length * size)  # step by step
        self.first = self._window[:size]
        self.last = self.first if self._length == 1 else buffer.encoder.allocate(size)
        self.rewards, self.discounts = (self.first.rows.new_zeros(size) for _ in range(2))
        self._expert: Sampler | None = None
        self._entropy_bonus: Callable[[], Tensor] | None = None
        self.expert_reward = self.rewards.new_zeros(())  # a moving average

        device = buffer.encoder.device
        steps = torch.arange(self._length, device=device)[:, None]
        self._discount_after = config.gamma ** torch.arange(self._length + 1.0, device=device)
        self._powers = self._discount_after[:-1, None]
        self._earlier = (steps > steps.T).float()  # (n, n); sums over the steps before each
        self._offsets = (steps * n_envs).repeat(1, size)  # (n, B) rows from the first transition
        self._age = torch.zeros_like(self._offsets[0])  # rows from the newest transition
        self._before_first = torch.arange(-size, 0, device=device)
        self._ended = self._window.ended.view(self._length, size)

    def mix_in(
        self, source: Transitions, count: int, entropy_bonus: Callable[[], Tensor] | None = None
    ) -> None:
        """Make `count` samples of every batch single transitions from `source`.

        Given the `entropy_bonus` that a step earns, their targets do not bootstrap: what follows
        is worth the expert's average reward and that bonus at every step, until it terminates.
        """
        self._entropy_bonus = entropy_bonus
        self._expert_horizon = 1 / (1 - self._gamma * (1 - source.terminated.mean()))
        self._expert_rewards, self._expert_discounts = self.rewards[:count], self.discounts[:count]
        self._expert = Sampler(source, self._age.new_full((), len(source)), self.first[:count])
        self._offsets[1:, :count].fill_(torch.iinfo(torch.int64).max)

    def draw(self) -> None:
        buffer = self._buffer
        self._age.random_().remainder_(buffer.filled)
        stored = self._offsets <= self._age
        rows = (self._offsets * stored).sub_(self._age).add_(buffer.newest)
        self._window.gather(buffer.storage, rows.remainder_(buffer.capacity).view(-1))
        if self._expert is not None:
            self._expert.draw()
        rewards = self._objective.reward(self._window)
        if self._length == 1:
            self.rewards.copy_(rewards)
            self.discounts.fill_(self._gamma)
        else:
            counted = stored & (self._earlier @ self._ended == 0)
            weights = self._powers * counted
            torch.sum(weights * rewards.view_as(weights), 0, out=self.rewards)
            lengths = counted.sum(0)
            torch.index_select(self._discount_after, 0, lengths, out=self.discounts)
            self.last.gather(self._window, self._before_first.add(lengths, alpha=len(self.first)))
        self.discounts.addcmul_(self.discounts, self.last.terminated, value=-1)
        if self._entropy_bonus is not None:
            rewards, discounts = self._expert_rewards, self._expert_discounts
            self.expert_reward.lerp_(rewards.mean(), min(1, len(rewards) / _AVERAGED_SAMPLES))
            value = (self._entropy_bonus() + self.expert_reward).mul_(self._expert_horizon)
            rewards.addcmul_(discounts, value)
            discounts.zero_()
