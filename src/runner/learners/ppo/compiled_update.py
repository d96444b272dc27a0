"""`ppo.update` as kernels, on the same memory. Columns are samples."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from runner.learners.compiled_actor import (
    CloningTerm,
    actor_mlp,
    add_cloning_gradients,
    cloning_term,
)
from runner.learners.ppo.update import PpoUpdate
from runner.nn.compiled.adam import AdamState, adam_state, adam_step, clip_norm, copy, fill
from runner.nn.compiled.distributions import Head, build_head, differentiate, log_prob_and_entropy
from runner.nn.compiled.functions import clip, exp, minimum
from runner.nn.compiled.jit import (
    ONE,
    TWO,
    ZERO,
    Float,
    IndexMatrix,
    Indices,
    Matrix,
    Vector,
    kernel,
    shared,
    subroutine,
)
from runner.nn.compiled.mlp import Mlp, backward, build_mlp, forward, inputs, outputs, set_column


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


class CompiledPpoUpdate(PpoUpdate):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        settings, network, size = self.settings, self.network, self.settings.batch_size
        self._rollout = Rollout._make(
            map(shared, [self.rollout.transitions.rows, *self.rollout[1:]])
        )
        numbers = [np.float32(getattr(settings, name)) for name in Constants._fields[:-1]]
        room = min(size, len(self.rollout.transitions))
        self._arguments = (
            actor_mlp(network.actor, room),
            build_mlp(network.actor.flat, network.critic_layers, settings.activation_fn, room),
            build_head(network.distribution),
            adam_state(self.adam),
            self._rollout,
            shared(self.orders),
            cloning_term(self.terms),
            Constants._make([*numbers, size]),
            shared(self.losses),
        )

    def _estimate_advantages(self, rewards: Tensor, values: Tensor, next_values: Tensor) -> None:
        arrays = shared(rewards), shared(values), shared(next_values)
        discounts = self.settings.gamma, self.settings.gae_lambda
        _estimate_advantages(self._rollout, *arrays, *discounts, self.n_envs)

    def train_on_rollout(self) -> None:
        _train_on_rollout(*self._arguments)


@kernel
def _estimate_advantages(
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
        terminated, ended = rollout.transitions[row, -3], rollout.transitions[row, -2]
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
def _train_on_rollout(
    actor: Mlp,
    critic: Mlp,
    head: Head,
    adam: AdamState,
    rollout: Rollout,
    orders: IndexMatrix,
    cloning: CloningTerm,
    constants: Constants,
    losses: Vector,
) -> None:
    """`orders` (epochs, N) has the order of the rollout's rows in each epoch."""
    step = 0
    for epoch in range(len(orders)):
        for first in range(0, orders.shape[1], constants.batch_size):
            fill(adam.gradient, ZERO)
            rows = orders[epoch, first : first + constants.batch_size]
            _gradients(actor, critic, head, rollout, rows, constants, losses)
            add_cloning_gradients(cloning, step)
            clip_norm(adam.gradient, constants.max_grad_norm)
            adam_step(adam)
            step += 1
