"""The random part of a discriminator's updates, in fixed tensors, one batch after the other.

Where a tensor has two rows, the first is the expert's and the second the learner's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from runner.algos.discriminator.settings import DiscriminatorSettings
from runner.algos.discriminator.strays import Strays
from runner.data.buffer import Buffer
from runner.devices.transfer import to_device
from runner.learners.update import batches_at_once


class Batches:
    """A share of the samples stands for what follows a termination: the absorbing state."""

    def __init__(
        self,
        expert: Buffer,
        learner: Buffer,
        settings: DiscriminatorSettings,
        generator: torch.Generator,
    ) -> None:
        self._buffers, self._generator = (expert, learner), generator
        self.count = batches_at_once(settings.updates, expert.encoder)
        self.size = settings.batch_size
        rows = self.count * self.size
        self._samplers = [side.sampler(rows, generator) for side in self._buffers]
        self.expert, self.learner = (sampler.batch for sampler in self._samplers)
        new = self.expert.rows.new_zeros
        self.absorbing_share = new(2, 1)
        self._shares_on_host = [0.0, 0.0]
        self.absorbing = new(2, rows, dtype=torch.bool)  # where the network is to see that state
        self._uniform = new(3, rows)
        self._chances = self._uniform[:2]
        self.mix = self._uniform[2]  # where between the two the gradient is penalised
        self.strays: Strays | None = None

    def learner_termination_rate(self) -> float:
        rate = self._buffers[1].termination_rate
        return self.strays.termination_rate(rate) if self.strays else rate

    def prepare(self, absorbing_shares: Sequence[float]) -> None:
        """What the host must do before a round."""
        for side, share in enumerate(absorbing_shares):
            if share != self._shares_on_host[side]:
                self._shares_on_host[side] = share
                self.absorbing_share[side].fill_(share)

    def draw(self) -> None:
        for sampler in self._samplers:
            sampler.draw()
        if self.strays:
            self.strays.draw()
        self._uniform.uniform_(generator=self._generator)
        torch.lt(self._chances, self.absorbing_share, out=self.absorbing)


class EndingBatches(Batches):
    """A terminal transition repeats for ever, so it is its own absorbing state."""

    def __init__(self, expert: Buffer, learner: Buffer, *parts: Any) -> None:
        super().__init__(expert, learner, *parts)
        new = expert.filled.new_zeros
        self._numbers, self._filled = new(self.absorbing.shape), new(2, 1)
        self._endings = new(2, max(expert.capacity, learner.capacity))
        self._ending_counts = new(2, 1) + 1
        self._noted: list[np.ndarray | None] = [None, None]

    def prepare(self, absorbing_shares: Sequence[float]) -> None:
        super().prepare(absorbing_shares)
        for side, buffer in enumerate(self._buffers):
            if (rows := buffer.terminal_rows) is not self._noted[side]:
                self._noted[side] = rows
                self._endings[side, : len(rows)] = to_device(rows, self._endings.device)
                self._ending_counts[side].fill_(max(1, len(rows)))

    def draw(self) -> None:
        self._numbers.random_(generator=self._generator)
        self._uniform.uniform_(generator=self._generator)
        self._gather()

    def _gather(self) -> None:
        numbers = self._numbers
        torch.stack([buffer.filled for buffer in self._buffers], out=self._filled[:, 0])
        endings = self._endings.gather(1, numbers % self._ending_counts)
        rows = torch.where(self._chances < self.absorbing_share, endings, numbers % self._filled)
        for batch, buffer, own in zip(
            (self.expert, self.learner), self._buffers, rows, strict=True
        ):
            batch.gather(buffer.storage, own)
