"""Acting and cloning."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels.adam import AdamState, adam_step, fill
from runner.kernels.constants import KNEE, PRUNED, TAIL
from runner.kernels.distributions import Head, cloning_loss, sample
from runner.kernels.jit import kernel, subroutine
from runner.kernels.mlp import (
    Mlp,
    backward_dropping,
    forward,
    forward_dropping,
    inputs,
    layer_parameters,
    outputs,
    set_column,
)
from runner.kernels.numbers import ONE, ZERO, Float, IndexMatrix, Matrix, Vector, floats

_PRUNED, _KNEE = floats(PRUNED, KNEE)


class CloningTerm(NamedTuple):
    """Without cloning, `rows` has no columns."""

    actor: Mlp
    head: Head
    expert: Matrix  # the rows of a Transitions
    rows: IndexMatrix  # (steps, B) which of them each step takes
    weight: Vector  # (1,)
    robust: Float  # e of the robust loss, or 0
    kept: Matrix  # (steps, ·) dropout's factors, or none


@subroutine
def add_cloning_gradients(term: CloningTerm, step: int) -> Float:
    """Of weight × the mean cloning loss of that step's rows, which is returned."""
    actor, rows = term.actor, term.rows[step]
    x, (out, deltas) = inputs(actor)[0], outputs(actor)
    if not len(rows):
        return ZERO
    for column in range(len(rows)):
        set_column(x, 0, column, term.expert[rows[column], : len(x)])
    forward_dropping(actor, term.kept[step])
    loss, share = ZERO, term.weight[0] / np.float32(len(rows))
    for column in range(len(rows)):
        action = term.expert[rows[column], len(x) : TAIL - len(x)]
        error = cloning_loss(term.head, out, deltas, column, action, share)
        if term.robust:
            knee = _KNEE * term.robust
            for i in range(len(action)):
                deltas[i, column] *= term.robust / (knee + error)
            error = term.robust * math.log(ONE + error / knee)
        loss += share * error
    backward_dropping(actor, term.kept[step], True, False)
    return loss


@kernel
def act(actor: Mlp, head: Head, vectors: Matrix, noise: Matrix, actions: Matrix) -> None:
    """Write `actions` (N, ·), from normalised `vectors` (N, D) and `noise` (N, A)."""
    x, out = inputs(actor)[0], outputs(actor)[0]
    for column in range(len(vectors)):
        set_column(x, 0, column, vectors[column])
    forward(actor)
    for column in range(len(vectors)):
        sample(head, out, column, noise[column], actions[column])


@subroutine
def _kept(weight: Float) -> Float:
    return weight * np.float32(abs(weight) > _PRUNED)


@subroutine
def _add_sparsity_gradient(actor: Mlp, sparsity: Float, norms: Vector) -> None:
    """Of λ Σⱼ ‖W[:, j]‖ for the first layer. `norms` is room for one number an input."""
    weight = layer_parameters(actor.values, actor.layers, 0)[0]
    gradient = layer_parameters(actor.gradient, actor.layers, 0)[0]
    fill(norms, _PRUNED * _PRUNED)
    for unit in range(len(weight)):
        for j in range(len(norms)):
            norms[j] += _kept(weight[unit, j]) * weight[unit, j]
    for j in range(len(norms)):
        norms[j] = sparsity / math.sqrt(norms[j])
    for unit in range(len(weight)):
        for j in range(len(norms)):
            gradient[unit, j] += norms[j] * _kept(weight[unit, j])


@kernel
def clone(term: CloningTerm, adam: AdamState, loss: Vector, sparsity: Float, room: Vector) -> None:
    for step in range(len(term.rows)):
        fill(adam.gradient, ZERO)
        loss[0] = add_cloning_gradients(term, step)
        if sparsity:
            _add_sparsity_gradient(term.actor, sparsity, room)
        adam_step(adam)
