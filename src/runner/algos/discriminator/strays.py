"""Samples from where a good learner never goes, so that a reward says something there too.

A learner that starts from cloning stays near the expert. Against it alone, a discriminator has no
reason to rate any other state low, and a new learner finds one that it happens to rate high.
"""

import torch
from torch import Tensor

from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.data.transitions import Transitions
from runner.envs.pool import Step

_SCATTER = 2.0  # in the normaliser's units


class Strays:
    """They take a share of each of the learner's batches, half of it for either kind.

    The probe's random steps are real, and include endings. The others are the learner's own states
    with much noise. These lead to themselves, so that AIRL's potential cannot explain them away.
    """

    def __init__(
        self,
        batches: Transitions,
        count: int,
        share: float,
        probe: Step | None,
        encoder: Encoder,
        generator: torch.Generator,
    ) -> None:
        """`batches` are `count` of them, one after the other."""
        size, self._count, self._generator = len(batches) // count, count, generator
        self._batches, self._each = batches, max(1, round(share * size / 2))
        self._noise = batches.rows.new_zeros(count, self._each, batches.obs_size)
        self._share, self._probe = self._each / size, None
        if probe:
            self._probe = Buffer(encoder, len(probe.actions))
            self._probe.add(probe)
            self._sampler = self._probe.sampler(count * self._each, generator)

    def termination_rate(self, learners: float) -> float:
        """Of the mixture."""
        own = self._probe.termination_rate if self._probe else learners
        return learners + self._share * (own - learners)

    def draw(self) -> None:
        """Overwrite the first and the last rows of each batch."""
        batches, first, last = self._batches, slice(self._each), slice(-self._each, None)
        for name, drawn in self._sampler.draw().tensors.items() if self._probe else ():
            self._part(batches.tensors[name], first).copy_(self._part(drawn, first))
        if batches.obs_size:
            noise = self._noise.normal_(generator=self._generator)
            now, then = batches.obs, batches.next_obs
            self._part(now.vector, last).add_(noise, alpha=_SCATTER)
            self._part(batches.terminated, last).zero_()
            pairs = [
                (now.vector, then.vector),
                *((v, then.images[k]) for k, v in now.images.items()),
            ]
            for state, successor in pairs:
                self._part(successor, last).copy_(self._part(state, last))

    def _part(self, tensor: Tensor, rows: slice) -> Tensor:
        return tensor.unflatten(0, (self._count, -1))[:, rows]
