"""`discriminator.batches`, and `discriminator.update` for GAIL's network, on the kernels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.algos.discriminator.batches import Batches, EndingBatches
from runner.algos.discriminator.networks import GailNetwork
from runner.algos.discriminator.settings import DiscriminatorSettings
from runner.algos.discriminator.update import Discriminator
from runner.data.transitions import Transitions
from runner.devices.transfer import to_device
from runner.kernels import discriminator as kernels
from runner.nn.compiled import adam_state, build_mlp, columns, shared
from runner.nn.flat import linears

_SCORED_AT_ONCE = 64


class CompiledEndingBatches(EndingBatches):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._shares = shared(self.absorbing_share)
        drawn = self._shares, shared(self._chances), shared(self._numbers)
        batches = self.expert.shared_rows, self.learner.shared_rows
        self._sides = list(zip(self._buffers, *drawn, batches, strict=True))

    def prepare(self, absorbing_shares: Sequence[float]) -> None:
        """The kernel asks the buffers for their endings itself."""
        self._shares[:, 0] = absorbing_shares

    def _gather(self) -> None:
        for buffer, *drawn in self._sides:
            kernels.gather(buffer.storage.shared_rows[: buffer.size], buffer.terminal_rows, *drawn)


class CompiledDiscriminator(Discriminator):
    ending_batches = CompiledEndingBatches

    def __init__(
        self, network: GailNetwork, settings: DiscriminatorSettings, example: Transitions
    ) -> None:
        super().__init__(network, settings)
        layers = linears(network, "scorer")
        self._mlp = partial(build_mlp, self.adam.flat, layers, settings.activation_fn)
        self._scoring = self._mlp(_SCORED_AT_ONCE)
        numbered = Transitions(torch.arange(example.rows.shape[1])[None], example.obs_size, {}, {})
        self._read = shared(torch.cat(network.vectors(numbered), dim=1)[0])

    def draw_from(self, batches: Batches) -> None:
        super().draw_from(batches)
        drawn = batches.expert.rows, batches.learner.rows, batches.absorbing, batches.mix
        most, between = self.settings.gradient_penalty, self._mlp(batches.size)
        limits = np.float32(most * self.settings.penalty_floor), np.float32(most)
        tangents = columns(len(between.units), batches.size)
        self._arguments = (
            self._mlp(2 * batches.size),
            self._mlp(1),
            adam_state(self.adam),
            kernels.Drawn._make([*map(shared, drawn), self._read]),
            kernels.Penalty(shared(self.penalty_weight), *limits, between, tangents),
            shared(self.logits),
            shared(self.absorbing_score),
        )

    def score(self, batch: Transitions) -> Tensor:
        scores = np.empty(len(batch), np.float32)
        kernels.score(self._scoring, np.ascontiguousarray(batch.shared_rows), self._read, scores)
        return to_device(scores, batch.rows.device)

    def train_on_batches(self) -> None:
        kernels.train(*self._arguments)
