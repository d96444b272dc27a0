"""`sac.update` as one kernel, on the same memory. Columns are samples."""

import math
from typing import Any, NamedTuple

import numpy as np

from runner.learners.compiled_actor import (
    CloningTerm,
    actor_mlp,
    add_cloning_gradients,
    cloning_term,
)
from runner.learners.sac.compiled_replay import Batches, drawn_batches
from runner.learners.sac.update import SacUpdate
from runner.nn import distributions
from runner.nn.compiled.adam import AdamState, adam_state, adam_step, copy, fill, lerp
from runner.nn.compiled.distributions import HALF_LOG_2PI, LOG_STD_MAX, LOG_STD_MIN
from runner.nn.compiled.functions import clip, exp, minimum, tanh
from runner.nn.compiled.jit import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Float,
    Matrices,
    Matrix,
    Vector,
    floats,
    kernel,
    shared,
    subroutine,
)
from runner.nn.compiled.mlp import (
    Mlp,
    backward,
    build_mlp,
    forward,
    inputs,
    layer_parameters,
    layer_rows,
    outputs,
    set_column,
    with_values,
)

_SQUASH_EPSILON: Float = np.float32(distributions.SQUASH_EPSILON)


class Twins(NamedTuple):
    first: Mlp
    second: Mlp


class Constants(NamedTuple):
    tau: Float
    target_entropy: Float
    learns_temperature: bool
    actor_every: int


class CompiledSacUpdate(SacUpdate):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        settings, critics = self.settings, self.critics
        shape = settings.activation_fn, settings.batch_size, settings.critic_layer_norm
        twins = [
            build_mlp(critics.flat, [[name] for name in names], *shape)
            for names in zip(*critics.layers, strict=True)
        ]
        tau, entropy = floats(settings.tau, self.target_entropy)
        self._arguments = (
            actor_mlp(self.actor.network, settings.batch_size),
            Twins(*twins),
            shared(self.targets.flat.values),
            adam_state(self.actor_adam),
            adam_state(self.critic_adam),
            adam_state(self.temperature_adam),
            drawn_batches(self.sampler),
            cloning_term(self.terms),
            shared(self.noise),
            np.zeros(settings.batch_size, np.float32),
            Constants(tau, entropy, self.learns_temperature, settings.actor_every),
            shared(self.losses),
        )

    def train_on_batches(self, first: int) -> None:
        _train_on_batches(*self._arguments, first)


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
def _critic_gradients(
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
        set_column(states, 0, s, batches.last[s * batches.count + index, len(x) : -3])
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
def _actor_gradients(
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


@kernel
def _train_on_batches(
    actor: Mlp,
    critics: Twins,
    targets: Vector,
    actor_adam: AdamState,
    critic_adam: AdamState,
    temperature_adam: AdamState,
    batches: Batches,
    cloning: CloningTerm,
    noise: Matrices,
    scratch: Vector,
    constants: Constants,
    losses: Vector,
    first: int,
) -> None:
    """`targets` has the target critics' weights, `noise` is (2 × count, A, B), `scratch` (B,)."""
    for index in range(batches.count):
        alpha = math.exp(temperature_adam.values[0])
        fill(critic_adam.gradient, ZERO)
        losses[0] = _critic_gradients(
            actor, critics, targets, batches, index, noise[2 * index + 1], alpha, scratch
        )
        adam_step(critic_adam)
        if (first + index) % constants.actor_every == 0:
            fill(actor_adam.gradient, ZERO)
            losses[1] = _actor_gradients(actor, critics, noise[2 * index], alpha, scratch)
            losses[2] = alpha
            add_cloning_gradients(cloning, index)
            adam_step(actor_adam)
            if constants.learns_temperature:  # ∂/∂log α = −(mean log π + H)
                excess = constants.target_entropy
                for log_prob in scratch:
                    excess += log_prob / np.float32(len(scratch))
                temperature_adam.gradient[0] = -excess
                adam_step(temperature_adam)
        lerp(targets, critic_adam.values, constants.tau)
