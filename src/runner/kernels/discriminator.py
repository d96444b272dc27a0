"""`discriminator.update` for GAIL's network. Columns are samples."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels import constants
from runner.kernels.adam import AdamState, adam_step, copy, fill
from runner.kernels.functions import clip, sigmoid
from runner.kernels.jit import kernel, subroutine
from runner.kernels.mlp import (
    Mlp,
    add_layer_gradients,
    backward,
    forward,
    inputs,
    layer_parameters,
    layer_rows,
    outputs,
    times_slope,
)
from runner.kernels.numbers import ONE, TWO, ZERO, Float, Indices, Mask, Matrix, Vector, floats
from runner.kernels.products import add_outer_products, multiply

_FLAG: Float = np.float32(constants.ABSORBING_FLAG)
_WANTED_GAP, _EASING_RATE = floats(constants.WANTED_GAP, constants.EASING_RATE)


class Drawn(NamedTuple):
    expert: Matrix
    learner: Matrix
    absorbing: Mask
    mix: Vector
    read: Indices  # the columns of a transition's row that the network takes


class Penalty(NamedTuple):
    weight: Vector  # (1,) λ
    least: Float
    most: Float
    between: Mlp  # for the points between expert and learner
    tangents: Matrix  # like its `units`


@kernel
def gather(
    rows: Matrix, endings: Indices, share: Vector, chances: Vector, numbers: Indices, batch: Matrix
) -> None:
    """Fill `batch` with random `rows`. That `share` (1,) of it comes from the `endings`."""
    for s, number in enumerate(numbers):
        is_ending = chances[s] < share[0] and len(endings) > 0
        copy(batch[s], rows[endings[number % len(endings)] if is_ending else number % len(rows)])


@subroutine
def _set_input(x: Matrix, column: int, row: Vector, read: Indices, absorbing: bool) -> None:
    for i in range(len(read)):
        x[i, column] = ZERO if absorbing else row[read[i]]
    x[len(read), column] = _FLAG if absorbing else ZERO


@subroutine
def _cross_entropy_gradients(samples: Mlp, logits: Matrix) -> Float:
    """∂/∂logit = σ(logit) − label. Fills `logits` (2, B), and returns the gap of their means."""
    forward(samples)
    (out, deltas), size = outputs(samples), logits.shape[1]
    gap, share = ZERO, np.float32(1 / size)
    for s in range(size):
        expert, learner = logits[0, s], logits[1, s] = out[0, s], out[0, size + s]
        deltas[0, s], deltas[0, size + s] = -share * sigmoid(-expert), share * sigmoid(learner)
        gap += share * (expert - learner)
    backward(samples, True, False)
    return gap


@subroutine
def _penalty_gradients(penalty: Penalty, size: int) -> None:
    """Of λ mean |∇f|², by backpropagation through the sweep that computes ∇f.

    That sweep is δ(l) = (W(l+1)ᵀ δ(l+1)) · slope(h(l)), and ends in ∇f = W(0)ᵀ δ(0).
    """
    mlp, layers, tangents = penalty.between, penalty.between.layers, penalty.tangents
    forward(mlp)
    fill(outputs(mlp)[1][0, :size], ONE)
    backward(mlp, False, True)

    # The weights appear in it directly: ∂W(l) += δ(l) t(l)ᵀ, where t(0) = ∂penalty / ∂∇f
    # and t(l+1) = (W(l) t(l)) · slope(h(l)).
    slopes, scale = inputs(mlp)[1], TWO * penalty.weight[0] / np.float32(size)
    for i in range(len(slopes)):
        for s in range(slopes.shape[1]):
            tangents[i, s] = scale * slopes[i, s]
    for layer in range(len(layers)):
        tangent, pushed = layer_rows(tangents, layers, layer)
        delta, h = layer_rows(mlp.deltas, layers, layer)[1], layer_rows(mlp.units, layers, layer)[1]
        add_outer_products(layer_parameters(mlp.gradient, layers, layer)[0], delta, tangent)
        if layer < len(layers) - 1:
            multiply(pushed, layer_parameters(mlp.values, layers, layer)[0], tangent, False)
            for unit in range(len(h) if mlp.uses_tanh else 0):
                for s in range(h.shape[1]):
                    delta[unit, s] *= -TWO * h[unit, s] * pushed[unit, s]
            times_slope(pushed, h, mlp.uses_tanh)

    # tanh's slope 1 − h² depends on the weights too. That gave the ordinary deltas above.
    for layer in range(len(layers) - 2 if mlp.uses_tanh else -1, -1, -1):
        (below, delta), x = (
            layer_rows(mlp.deltas, layers, layer),
            layer_rows(mlp.units, layers, layer)[0],
        )
        add_layer_gradients(mlp.gradient, layers, layer, delta, x)
        if layer > 0:
            carried = layer_rows(tangents, layers, layer)[0]
            multiply(carried, layer_parameters(mlp.values, layers, layer)[0], delta, True)
            for unit in range(len(x)):
                for s in range(x.shape[1]):
                    below[unit, s] += carried[unit, s] * (ONE - x[unit, s] * x[unit, s])


@kernel
def train(
    samples: Mlp,
    single: Mlp,
    adam: AdamState,
    batches: Drawn,
    penalty: Penalty,
    logits: Matrix,
    absorbing_score: Vector,
) -> None:
    """`samples` has B columns for the expert and then B for the learner. `logits` is (2, B)."""
    size, x, between = logits.shape[1], inputs(samples)[0], inputs(penalty.between)[0]
    for first in range(0, len(batches.mix), size):
        for s in range(size):
            row = first + s
            _set_input(x, s, batches.expert[row], batches.read, batches.absorbing[0, row])
            _set_input(x, size + s, batches.learner[row], batches.read, batches.absorbing[1, row])
        fill(adam.gradient, ZERO)
        gap = _cross_entropy_gradients(samples, logits)
        if penalty.most:
            for i in range(len(x)):
                for s in range(size):
                    between[i, s] = x[i, s] + batches.mix[first + s] * (x[i, size + s] - x[i, s])
            _penalty_gradients(penalty, size)
        adam_step(adam)
        growth = math.exp(_EASING_RATE * clip(gap - _WANTED_GAP, -ONE, ONE))
        penalty.weight[0] = clip(penalty.weight[0] * growth, penalty.least, penalty.most)
    inputs(single)[0][-1, 0] = _FLAG
    forward(single)
    absorbing_score[0] = outputs(single)[0][0, 0]


@kernel
def score(mlp: Mlp, rows: Matrix, read: Indices, scores: Vector) -> None:
    """Write `scores` (N,), which is f for the N `rows` of a Transitions."""
    x, out = inputs(mlp)[0], outputs(mlp)[0]
    for first in range(0, len(rows), x.shape[1]):
        size = min(x.shape[1], len(rows) - first)
        for s in range(size):
            _set_input(x, s, rows[first + s], read, False)
        forward(mlp)
        for s in range(size):
            scores[first + s] = out[0, s]
