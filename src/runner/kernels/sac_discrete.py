"""The gradients of SAC's losses for Discrete actions. Columns are samples, and rows actions."""

import numpy as np

from runner.kernels.adam import copy, fill
from runner.kernels.constants import TAIL
from runner.kernels.distributions import softmax_terms
from runner.kernels.functions import exp, minimum
from runner.kernels.jit import subroutine
from runner.kernels.mlp import Mlp, backward, forward, inputs, outputs, set_column, with_values
from runner.kernels.numbers import HALF, ZERO, Float, Matrix, Vector
from runner.kernels.replay import Batches
from runner.kernels.sac_box import Twins


@subroutine
def _log_policy(actor: Mlp, critics: Twins, size: int) -> None:
    """Write (A, B) log π(·|s) over the logits. The actor's input s becomes the critics' too."""
    forward(actor)
    log_p = outputs(actor)[0]
    for s in range(size):
        log_sum = softmax_terms(log_p, 0, len(log_p), s)[0]
        for a in range(len(log_p)):
            log_p[a, s] -= log_sum
    for critic in critics:
        copy(inputs(critic)[0], inputs(actor)[0])


@subroutine
def _soft_values(log_p: Matrix, critics: Twins, alpha: Float, values: Vector) -> None:
    """Write (B,) V = Σ π (min Q − α log π), from the critics' outputs."""
    first, second = outputs(critics.first)[0], outputs(critics.second)[0]
    fill(values, ZERO)
    for a in range(len(log_p)):
        for s in range(len(values)):
            values[s] += exp(log_p[a, s]) * (
                minimum(first[a, s], second[a, s]) - alpha * log_p[a, s]
            )


@subroutine
def critic_gradients(
    actor: Mlp,
    critics: Twins,
    targets: Vector,
    batches: Batches,
    index: int,
    alpha: Float,
    y: Vector,
) -> Float:
    """Of mean (Q(s, a) − y)², where y = rewards + discount × V(s')."""
    size, states, log_p = len(y), inputs(actor)[0], outputs(actor)[0]
    for s in range(size):
        last = batches.last[s * batches.count + index]
        set_column(states, 0, s, last[TAIL - len(states) : TAIL])
    _log_policy(actor, critics, size)
    for critic in critics:
        forward(with_values(critic, targets))
    _soft_values(log_p, critics, alpha, y)
    for s in range(size):
        row = s * batches.count + index
        y[s] = batches.rewards[row] + batches.discounts[row] * y[s]
        set_column(states, 0, s, batches.first[row, : len(states)])
    _log_policy(actor, critics, size)

    loss, share = ZERO, np.float32(1 / size)
    for critic in critics:
        forward(critic)
        q, d_q = outputs(critic)
        for s in range(size):
            taken = batches.first[s * batches.count + index, len(states) :]  # one-hot, at first
            for a in range(len(q)):
                error = taken[a] * (q[a, s] - y[s])
                loss += HALF * share * error * error
                d_q[a, s] = share * error
        backward(critic, True, False)
    return loss


@subroutine
def actor_gradients(actor: Mlp, critics: Twins, alpha: Float, scratch: Vector) -> Float:
    """Of −mean V(s), where `critic_gradients` left the actor. `scratch` ends as (B,) Σ π log π."""
    log_p, deltas = outputs(actor)
    for critic in critics:
        forward(critic)
    _soft_values(log_p, critics, alpha, scratch)
    first, second = outputs(critics.first)[0], outputs(critics.second)[0]
    loss, share = ZERO, np.float32(1 / len(scratch))
    for s in range(len(scratch)):
        value, scratch[s] = scratch[s], ZERO
        loss -= share * value
        for a in range(len(log_p)):  # ∂V/∂logit = π (min Q − α log π − V)
            p, soft_q = exp(log_p[a, s]), minimum(first[a, s], second[a, s]) - alpha * log_p[a, s]
            deltas[a, s] = -share * p * (soft_q - value)
            scratch[s] += p * log_p[a, s]
    backward(actor, True, False)
    return loss
