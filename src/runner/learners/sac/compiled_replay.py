"""`sac.replay` as kernels: gathering each sample's transitions, and summing their rewards."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from runner.devices.transfer import to_numpy
from runner.learners.sac.replay import ReplaySampler
from runner.nn.compiled.adam import copy
from runner.nn.compiled.jit import ONE, ZERO, Float, Indices, Matrix, Vector, kernel, shared


class Batches(NamedTuple):
    """`count` times a `Batch`. Sample s of batch i is in row s × count + i."""

    first: Matrix
    last: Matrix
    rewards: Vector
    discounts: Vector
    count: int  # type: ignore[assignment]


def drawn_batches(sampler: ReplaySampler) -> Batches:
    first, last, rewards, discounts = sampler.drawn
    tensors = first.rows, last.rows, rewards, discounts
    return Batches._make([*map(shared, tensors), len(sampler.batches)])


class CompiledReplaySampler(ReplaySampler):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._numbers, self._lengths = shared(self._random), np.zeros(len(self._random), np.int64)
        self._expert_rows = shared(self._expert.rows.contiguous())
        self._batches = drawn_batches(self)

    def prepare(self) -> None:
        """The kernel asks the buffer itself."""

    def _gather(self) -> None:
        buffer = self._buffer
        ring = buffer.storage.shared_rows, buffer.size or 1, buffer.position, self._n_envs
        expert = self._expert_rows, self._front
        _gather(*ring, *expert, self._numbers, self._window.shared_rows, self._lengths)

    def _sum_rewards(self, rewards: Tensor) -> None:
        array = np.ascontiguousarray(to_numpy(rewards), np.float32)
        _sum_rewards(self._window.shared_rows, array, self._lengths, self._gamma, self._batches)


@kernel
def _gather(
    storage: Matrix,
    filled: int,
    position: int,
    n_envs: int,
    expert: Matrix,
    front: int,
    numbers: Indices,
    window: Matrix,
    lengths: Indices,
) -> None:
    """Fill `window` (n × N, ·) step by step, and write how many steps of each sample count.

    The samples at the `front` are single transitions of the expert's. Each other starts its random
    number % filled rows before the newest, and its next step is n_envs rows on. Steps that do not
    count repeat the last that does.
    """
    size = len(numbers)
    for s in range(size):
        age, lengths[s] = numbers[s] % filled, 1
        for step in range(len(window) // size):
            row = position - 1 - age  # a negative one counts from the ring's end
            copy(
                window[step * size + s],
                expert[numbers[s] % len(expert)] if s < front else storage[row],
            )
            goes_on = s >= front and age >= n_envs and not storage[row, -2]
            if goes_on and (step + 1) * size < len(window):
                age, lengths[s] = age - n_envs, lengths[s] + 1


@kernel
def _sum_rewards(
    window: Matrix, rewards: Vector, lengths: Indices, gamma: Float, batches: Batches
) -> None:
    """rewards = Σₖ γᵏ rₖ over a sample's n steps. Its discount is γⁿ, or 0 if it terminates."""
    size = len(lengths)
    for s in range(size):
        total, discount = ZERO, ONE
        for step in range(lengths[s]):
            total += discount * rewards[step * size + s]
            discount *= gamma
        last = window[(lengths[s] - 1) * size + s]
        copy(batches.last[s], last)
        batches.rewards[s], batches.discounts[s] = total, discount * (ONE - last[-3])
