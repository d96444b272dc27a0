"""`ppo.update` as kernels, which can pause before an Adam step. Columns are samples."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels.actor import CloningTerm, add_cloning_gradients
from runner.kernels.adam import AdamState, adam_step, clip_norm, copy, fill
from runner.kernels.constants import ENDED, TERMINATED
from runner.kernels.distributions import Head, differentiate, log_prob_and_entropy
from runner.kernels.functions import clip, exp, minimum
from runner.kernels.jit import kernel, subroutine
from runner.kernels.mlp import Mlp, backward, forward, inputs, outputs, set_column
from runner.kernels.numbers import ONE, TWO, ZERO, Float, IndexMatrix, Indices, Matrix, Vector


class Rollout(NamedTuple):
    transitions: Matrix
    actions: Matrix
    log_probs: Vector
    advantages: Vector
    returns: Vector


class Constants(NamedTuple):
    clip_range: Float
    ent_coef: Float
    vf_coef: Float
    max_grad_norm: Float
    batch_size: int


@kernel
def forward_rows(mlp: Mlp, rows: Matrix, column: int, results: Matrix) -> None:
    """Write the outputs (N, ·), for the inputs that start in that column of the N `rows`."""
    x, out = inputs(mlp)[0], outputs(mlp)[0]
    for first in range(0, len(rows), x.shape[1]):
        size = min(x.shape[1], len(rows) - first)
        for s in range(size):
            set_column(x, 0, s, rows[first + s, column : column + len(x)])
        forward(mlp)
        for s in range(size):
            for i in range(len(out)):
                results[first + s, i] = out[i, s]


@kernel
def estimate_advantages(
    rollout: Rollout,
    rewards: Vector,
    values: Vector,
    next_values: Vector,
    gamma: Float,
    gae_lambda: Float,
    n_envs: int,
) -> None:
    """GAE: A(t) = δ(t) + γλ A(t + 1) within an episode, where δ = r + γ V(s') − V(s)."""
    for row in range(len(rewards) - 1, -1, -1):
        terminated, ended = rollout.transitions[row, TERMINATED], rollout.transitions[row, ENDED]
        advantage = rewards[row] + gamma * next_values[row] * (ONE - terminated) - values[row]
        if row + n_envs < len(rewards):
            advantage += gamma * gae_lambda * (ONE - ended) * rollout.advantages[row + n_envs]
        rollout.advantages[row] = advantage


@subroutine
def _mean_and_deviation(values: Vector, rows: Indices) -> tuple[Float, Float]:
    """What a batch's advantages are normalised by. A single one stays as it is."""
    if len(rows) == 1:
        return ZERO, ONE
    mean = squares = ZERO
    for row in rows:
        mean += values[row] / np.float32(len(rows))
    for row in rows:
        squares += (values[row] - mean) * (values[row] - mean)
    return mean, math.sqrt(squares / np.float32(len(rows) - 1)) + np.float32(1e-8)


@subroutine
def _gradients(
    actor: Mlp,
    critic: Mlp,
    head: Head,
    rollout: Rollout,
    rows: Indices,
    constants: Constants,
    losses: Vector,
) -> None:
    """Of −mean(min(ρA, clip(ρ)A)) − ent_coef · entropy + vf_coef · mean((V − R)²), on `rows`."""
    x, (out, deltas), (values, d_values) = inputs(actor)[0], outputs(actor), outputs(critic)
    for s in range(len(rows)):
        set_column(x, 0, s, rollout.transitions[rows[s], : len(x)])
    copy(inputs(critic)[0], x)
    forward(actor)
    forward(critic)
    fill(deltas.reshape(deltas.size), ZERO)  # an epoch's last batch may be smaller
    fill(d_values[0], ZERO)
    fill(losses, ZERO)

    share, width = np.float32(1 / len(rows)), constants.clip_range
    mean, deviation = _mean_and_deviation(rollout.advantages, rows)
    for s in range(len(rows)):
        row = rows[s]
        advantage, action = (rollout.advantages[row] - mean) / deviation, rollout.actions[row]
        log_prob, entropy = log_prob_and_entropy(head, out, s, action)
        log_ratio = log_prob - rollout.log_probs[row]
        ratio = exp(log_ratio)
        gain, clipped = ratio * advantage, clip(ratio, ONE - width, ONE + width) * advantage
        d_log_prob = ZERO if clipped < gain else -share * gain
        differentiate(head, out, deltas, s, action, d_log_prob, -share * constants.ent_coef)
        error = values[0, s] - rollout.returns[row]
        d_values[0, s] = share * constants.vf_coef * TWO * error
        losses[0] += share * error * error
        losses[1] -= share * minimum(gain, clipped)
        losses[2] -= share * entropy
        losses[3] += share * (ratio - ONE - log_ratio)
    backward(actor, True, False)
    backward(critic, True, False)


@kernel
def train(
    actor: Mlp,
    critic: Mlp,
    adam: AdamState,
    rollout: Rollout,
    orders: IndexMatrix,
    cloning: CloningTerm,
    constants: Constants,
    losses: Vector,
    start: int,
    stop: int,
) -> None:
    """Go through the stages from `start` to `stop`: a step's gradient, its descent, and so on.

    `orders` (epochs, N) has the order of the rollout's rows in each epoch.
    """
    size = constants.batch_size
    for stage in range(start, stop):
        step, descends = divmod(stage, 2)
        if descends:
            clip_norm(adam.gradient, constants.max_grad_norm)
            adam_step(adam)
        else:
            epoch, batch = divmod(step, len(cloning.rows) // len(orders))
            rows = orders[epoch, batch * size : (batch + 1) * size]
            fill(adam.gradient, ZERO)
            _gradients(actor, critic, cloning.head, rollout, rows, constants, losses)
            add_cloning_gradients(cloning, step)
