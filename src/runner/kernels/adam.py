"""`nn.adam`'s step on the same memory, and the other operations on a whole vector of weights."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels.constants import BETA_1, BETA_2
from runner.kernels.jit import subroutine, summing
from runner.kernels.numbers import ZERO, Float, Vector, floats

_MEAN_RATE, _SQUARE_RATE = floats(1 - BETA_1, 1 - BETA_2)
# The moments of a dead unit decay for ever, and some processors are slow on denormal numbers.
_NEGLIGIBLE: Float = np.float32(1e-30)


class AdamState(NamedTuple):
    values: Vector
    gradient: Vector
    means: Vector
    squares: Vector
    steps: Vector  # (1,)
    rate: Vector  # (1,)
    epsilon: Float


@subroutine
def adam_step(adam: AdamState) -> None:
    """w −= rate · m̂ / (√v̂ + ε), where m̂ and v̂ are unbiased moving averages of g and g²."""
    values, gradient, means, squares, steps, rate, epsilon = adam
    steps[0] += 1
    step_size = np.float32(rate[0] / (1 - BETA_1 ** steps[0]))
    unbias = np.float32(1 / math.sqrt(1 - BETA_2 ** steps[0]))
    for i in range(len(values)):
        mean = means[i] + _MEAN_RATE * (gradient[i] - means[i])
        square = squares[i] + _SQUARE_RATE * (gradient[i] * gradient[i] - squares[i])
        means[i] = ZERO if abs(mean) < _NEGLIGIBLE else mean
        squares[i] = ZERO if square < _NEGLIGIBLE else square
        values[i] -= step_size * mean / (math.sqrt(square) * unbias + epsilon)


@subroutine
def fill(vector: Vector, value: Float) -> None:
    for i in range(len(vector)):
        vector[i] = value


@subroutine
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Into the start of `target`. Both are vectors, or matrices of one width."""
    into, values = target.flat, source.flat  # `reshape` would be a call into C
    for i in range(source.size):
        into[i] = values[i]


@subroutine
def lerp(vector: Vector, towards: Vector, weight: Float) -> None:
    for i in range(len(vector)):
        vector[i] += weight * (towards[i] - vector[i])


@summing
def clip_norm(vector: Vector, longest: Float) -> None:
    squares = ZERO
    for i in range(len(vector)):
        squares += vector[i] * vector[i]
    scale = longest / (math.sqrt(squares) + np.float32(1e-6))
    if not scale >= 1:
        for i in range(len(vector)):
            vector[i] *= scale
