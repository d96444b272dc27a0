"""Functions of one float32 that LLVM can vectorise, unlike the C library's. A NaN stays a NaN."""

import math

import numpy as np

from runner.kernels.jit import subroutine
from runner.kernels.numbers import ONE, TWO, Float, floats
from runner.kernels.simd import shift_into_exponent

_LOG2_E: Float = np.float32(1 / math.log(2))
# log 2 in two parts. The first is short enough for its multiples to be exact.
_LOG_2_HIGH, _LOG_2_LOW = floats(355 / 512, math.log(2) - 355 / 512)
# Adding this rounds to a whole number n, and leaves the exponent field n + 127 in the low bits.
_ROUNDER: Float = np.float32(1.5 * 2**23 + 127)
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, 0, -1))
_LAST_TERM: Float = np.float32(1 / math.factorial(7))
_LARGEST_EXPONENT: Float = np.float32(87)


@subroutine
def clip(x: Float, low: Float, high: Float) -> Float:
    x = low if x < low else x
    return high if x > high else x


@subroutine
def minimum(a: Float, b: Float) -> Float:
    return a if a <= b or a != a else b


@subroutine
def expm1_and_scale(x: Float) -> tuple[Float, Float]:
    """(eʳ − 1, 2ⁿ) for x = r + n log 2, with r small enough for seven terms of Taylor's series."""
    x = clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    rounded = x * _LOG2_E + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    c6, c5, c4, c3, c2, c1 = _SERIES
    series = (((((_LAST_TERM * r + c6) * r + c5) * r + c4) * r + c3) * r + c2) * r + c1
    return series * r, shift_into_exponent(rounded)


@subroutine
def exp(x: Float) -> Float:
    """For |x| up to 87, beyond which it stays level."""
    small, scale = expm1_and_scale(x)
    return small * scale + scale


@subroutine
def tanh(x: Float) -> Float:
    """(e²ˣ − 1) / (e²ˣ + 1), without the cancellation near 0."""
    small, scale = expm1_and_scale(TWO * x)
    expm1 = small * scale + (scale - ONE)
    return expm1 / (expm1 + TWO)


@subroutine
def sigmoid(x: Float) -> Float:
    return ONE / (ONE + exp(-x))
