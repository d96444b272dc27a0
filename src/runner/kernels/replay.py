"""`sac.replay` as kernels: gathering each sample's transitions, and summing their rewards."""

from typing import NamedTuple

from runner.kernels.adam import copy
from runner.kernels.constants import ENDED, TERMINATED
from runner.kernels.jit import kernel
from runner.kernels.numbers import ONE, ZERO, Float, Indices, Matrix, Vector


class Batches(NamedTuple):
    """`count` times a `Batch`. Sample s of batch i is in row s × count + i."""

    first: Matrix
    last: Matrix
    rewards: Vector
    discounts: Vector
    count: int  # type: ignore[assignment]


@kernel
def gather(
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
            goes_on = s >= front and age >= n_envs and not storage[row, ENDED]
            if goes_on and (step + 1) * size < len(window):
                age, lengths[s] = age - n_envs, lengths[s] + 1


@kernel
def sum_rewards(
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
        batches.rewards[s], batches.discounts[s] = total, discount * (ONE - last[TERMINATED])
