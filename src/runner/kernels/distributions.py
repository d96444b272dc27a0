"""`nn.distributions` and their derivatives, for one sample: a column of the policy's outputs."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels import constants
from runner.kernels.functions import clip, exp, sigmoid, tanh
from runner.kernels.jit import inlined, subroutine
from runner.kernels.numbers import HALF, ONE, TWO, ZERO, Float, Indices, Matrix, Vector

SQUASHED_GAUSSIAN, GAUSSIAN, CATEGORICAL, BERNOULLI = range(4)
HALF_LOG_2PI: Float = np.float32(constants.HALF_LOG_2PI)
LOG_STD_MIN: Float = np.float32(constants.LOG_STD_MIN)
LOG_STD_MAX: Float = np.float32(constants.LOG_STD_MAX)


class Head(NamedTuple):
    """Which distribution the outputs describe. What a kind does not use is empty."""

    kind: int
    starts: Indices  # the first logit of each categorical choice, and the end of the last
    log_std: Vector  # (A,) of a Gaussian
    d_log_std: Vector  # its gradient


@subroutine
def sample(head: Head, outputs: Matrix, column: int, noise: Vector, action: Vector) -> None:
    """Write `action` in SB3's form. Outputs that are NaN give a NaN, whatever the kind."""
    for i in range(len(action)):
        if head.kind == SQUASHED_GAUSSIAN:
            log_std = clip(outputs[len(action) + i, column], LOG_STD_MIN, LOG_STD_MAX)
            action[i] = tanh(outputs[i, column] + exp(log_std) * noise[i])
        elif head.kind == GAUSSIAN:
            action[i] = outputs[i, column] + exp(head.log_std[i]) * noise[i]
        elif head.kind == BERNOULLI:
            logit = outputs[i, column]
            action[i] = logit if logit != logit else ONE if logit + noise[i] > ZERO else ZERO
        else:
            best = np.float32(-np.inf)
            for option in range(head.starts[i], head.starts[i + 1]):
                noisy = outputs[option, column] + noise[option]
                if noisy != noisy:
                    best = action[i] = noisy
                elif noisy > best:
                    best, action[i] = noisy, option - head.starts[i]


@inlined
def log_prob_and_entropy(
    head: Head, outputs: Matrix, column: int, action: Vector
) -> tuple[Float, Float]:
    """For PPO's three kinds."""
    log_prob = entropy = ZERO
    if head.kind == CATEGORICAL:
        for choice in range(len(head.starts) - 1):
            start, end = head.starts[choice], head.starts[choice + 1]
            log_sum, choice_entropy = softmax_terms(outputs, start, end, column)
            entropy += choice_entropy
            for option in range(start, end):
                log_prob += action[option] * (outputs[option, column] - log_sum)
        return log_prob, entropy
    for i in range(len(action)):
        output = outputs[i, column]
        if head.kind == GAUSSIAN:
            z = (action[i] - output) * exp(-head.log_std[i])
            log_prob -= HALF * z * z + head.log_std[i] + HALF_LOG_2PI
            entropy += HALF + head.log_std[i] + HALF_LOG_2PI
        else:
            softplus = clip(output, ZERO, np.float32(np.inf)) + math.log1p(exp(-abs(output)))
            log_prob += action[i] * output - softplus
            entropy += softplus - sigmoid(output) * output
    return log_prob, entropy


@inlined
def differentiate(
    head: Head,
    outputs: Matrix,
    deltas: Matrix,
    column: int,
    action: Vector,
    d_log_prob: Float,
    d_entropy: Float,
) -> None:
    """Write the deltas of d_log_prob · log π + d_entropy · H, and add to log σ's gradient."""
    if head.kind == CATEGORICAL:  # ∂log π = a − p, and ∂H = −p (log p + H)
        for choice in range(len(head.starts) - 1):
            start, end = head.starts[choice], head.starts[choice + 1]
            log_sum, entropy = softmax_terms(outputs, start, end, column)
            for option in range(start, end):
                log_p = outputs[option, column] - log_sum
                p = exp(log_p)
                spread = p * (log_p + entropy)
                deltas[option, column] = d_log_prob * (action[option] - p) - d_entropy * spread
        return
    for i in range(len(action)):
        output = outputs[i, column]
        if head.kind == GAUSSIAN:  # ∂log π/∂μ = z/σ, ∂log π/∂log σ = z² − 1, and ∂H/∂log σ = 1
            inverse_std = exp(-head.log_std[i])
            z = (action[i] - output) * inverse_std
            deltas[i, column] = d_log_prob * z * inverse_std
            head.d_log_std[i] += d_log_prob * (z * z - ONE) + d_entropy
        else:  # ∂log π = a − p, and ∂H = −logit · p (1 − p)
            p = sigmoid(output)
            deltas[i, column] = d_log_prob * (action[i] - p) - d_entropy * output * p * (ONE - p)


@inlined
def cloning_loss(
    head: Head, outputs: Matrix, deltas: Matrix, column: int, action: Vector, weight: Float
) -> Float:
    """Mean squared error for a Box, and otherwise −log π. Writes the deltas of weight × that."""
    if head.kind in (CATEGORICAL, BERNOULLI):
        differentiate(head, outputs, deltas, column, action, -weight, ZERO)
        return -log_prob_and_entropy(head, outputs, column, action)[0]
    loss, share = ZERO, np.float32(1 / len(action))
    for i in range(len(action)):
        mean, slope = outputs[i, column], ONE
        if head.kind == SQUASHED_GAUSSIAN:
            mean = tanh(mean)
            slope = ONE - mean * mean
        error = mean - action[i]
        loss += share * error * error
        deltas[i, column] = weight * share * TWO * error * slope
    return loss


@inlined
def softmax_terms(logits: Matrix, start: int, end: int, column: int) -> tuple[Float, Float]:
    """log Σ exp(logit) and the entropy, of one choice."""
    largest = logits[start, column]
    for option in range(start + 1, end):
        largest = logits[option, column] if logits[option, column] > largest else largest
    total = moment = ZERO
    for option in range(start, end):
        shifted = logits[option, column] - largest
        total += exp(shifted)
        moment += exp(shifted) * shifted
    return largest + math.log(total), math.log(total) - moment / total
