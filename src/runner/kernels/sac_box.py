"""The gradients of `sac.update`'s losses, for Box actions. Columns are samples."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels.adam import copy, fill
from runner.kernels.constants import SQUASH_EPSILON, TAIL
from runner.kernels.distributions import HALF_LOG_2PI, LOG_STD_MAX, LOG_STD_MIN
from runner.kernels.functions import clip, exp, minimum, tanh
from runner.kernels.jit import subroutine
from runner.kernels.mlp import (
    Mlp,
    backward,
    forward,
    inputs,
    layer_parameters,
    layer_rows,
    outputs,
    set_column,
    with_values,
)
from runner.kernels.numbers import HALF, ONE, TWO, ZERO, Float, Matrix, Vector
from runner.kernels.replay import Batches

_SQUASH_EPSILON: Float = np.float32(SQUASH_EPSILON)


class Twins(NamedTuple):
    first: Mlp
    second: Mlp


@subroutine
def _sample_actions(actor: Mlp, noise: Matrix, critics: Twins, log_probs: Vector) -> None:
    """a = tanh(μ + σε) and log π = −Σ (ε²/2 + log √2π + log σ + log(1 − a²)).

    `noise` is (A, B). The actor's input s and these actions become the critics' input.
    """
    forward(actor)
    states, out, x = inputs(actor)[0], outputs(actor)[0], inputs(critics.first)[0]
    (height, size), actions = noise.shape, x[len(states) :]
    fill(log_probs, ZERO)
    for i in range(height):
        for s in range(size):
            log_std = clip(out[height + i, s], LOG_STD_MIN, LOG_STD_MAX)
            actions[i, s] = tanh(out[i, s] + exp(log_std) * noise[i, s])
            log_probs[s] -= HALF * noise[i, s] * noise[i, s] + HALF_LOG_2PI + log_std
        for s in range(size):
            log_probs[s] -= math.log(ONE - actions[i, s] * actions[i, s] + _SQUASH_EPSILON)
    copy(x, states)
    copy(inputs(critics.second)[0], x)


@subroutine
def critic_gradients(
    actor: Mlp,
    critics: Twins,
    targets: Vector,
    batches: Batches,
    index: int,
    noise: Matrix,
    alpha: Float,
    y: Vector,
) -> Float:
    """Of mean (Q(s, a) − y)², where y = rewards + discount × (min Q'(s', a') − α log π(a'|s'))."""
    size, states, x = len(y), inputs(actor)[0], inputs(critics.first)[0]
    for s in range(size):
        set_column(states, 0, s, batches.last[s * batches.count + index, len(x) : TAIL])
    _sample_actions(actor, noise, critics, y)
    for critic in critics:
        forward(with_values(critic, targets))
    first, second = outputs(critics.first)[0], outputs(critics.second)[0]
    for s in range(size):
        row = s * batches.count + index
        value = minimum(first[0, s], second[0, s]) - alpha * y[s]
        y[s] = batches.rewards[row] + batches.discounts[row] * value
        set_column(x, 0, s, batches.first[row, : len(x)])
    copy(inputs(critics.second)[0], x)

    loss, share = ZERO, np.float32(1 / size)
    for critic in critics:
        forward(critic)
        q, d_q = outputs(critic)
        for s in range(size):
            error = q[0, s] - y[s]
            loss += HALF * share * error * error
            d_q[0, s] = share * error
        backward(critic, True, False)
    return loss


@subroutine
def actor_gradients(
    actor: Mlp, critics: Twins, noise: Matrix, alpha: Float, log_probs: Vector
) -> Float:
    """Of mean(α log π(a|s) − min Q(s, a)), at the states that are in the critics' input."""
    (height, size), states = noise.shape, inputs(actor)[0]
    copy(states, inputs(critics.first)[0][: len(states)])
    _sample_actions(actor, noise, critics, log_probs)
    for critic in critics:
        forward(critic)
    (first, d_first), (second, d_second) = outputs(critics.first), outputs(critics.second)
    loss, share = ZERO, np.float32(1 / size)
    for s in range(size):
        loss += share * (alpha * log_probs[s] - minimum(first[0, s], second[0, s]))
        d_first[0, s] = -share if first[0, s] <= second[0, s] else ZERO
        d_second[0, s] = -share - d_first[0, s]

    # ∂(−min Q)/∂a = Wᵀδ, for the actions' columns of each critic's first layer.
    out, deltas = outputs(actor)
    fill(deltas.reshape(deltas.size), ZERO)
    for critic in critics:
        backward(critic, False, False)
        weight = layer_parameters(critic.values, critic.layers, 0)[0]
        delta = layer_rows(critic.deltas, critic.layers, 0)[1]
        for i in range(height):
            for unit in range(len(weight)):
                factor = weight[unit, len(states) + i]
                for s in range(size):
                    deltas[i, s] += factor * delta[unit, s]

    # ∂log π/∂a = 2a / (1 − a²), ∂a/∂μ = 1 − a², and log σ acts through σε and through log π.
    actions = inputs(critics.first)[0][len(states) :]
    for i in range(height):
        for s in range(size):
            a, log_std = actions[i, s], out[height + i, s]
            slope = ONE - a * a
            d_mean = (deltas[i, s] + alpha * share * TWO * a / (slope + _SQUASH_EPSILON)) * slope
            d_log_std = d_mean * exp(log_std) * noise[i, s] - alpha * share
            clamped = (log_std < LOG_STD_MIN) | (log_std > LOG_STD_MAX)
            deltas[i, s], deltas[height + i, s] = d_mean, ZERO if clamped else d_log_std
    backward(actor, True, False)
    return loss
