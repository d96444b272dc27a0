"""An MLP's forward and backward pass. Columns are samples, so any width fills the vectors."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels.adam import fill
from runner.kernels.constants import LAYER_NORM_EPSILON
from runner.kernels.functions import tanh
from runner.kernels.jit import subroutine, summing
from runner.kernels.numbers import ONE, ZERO, Float, IndexMatrix, Matrix, Vector
from runner.kernels.products import add_outer_products, multiply

_EPSILON: Float = np.float32(LAYER_NORM_EPSILON)
# A confident policy's deltas would become denormal numbers, on which some processors are slow.
_NEGLIGIBLE: Float = np.float32(1e-22)


class Mlp(NamedTuple):
    """A network's weights, with room for one batch. B is the batch size, rounded up to LANES.

    Write `inputs`, call `forward`, write the deltas of `outputs`, call `backward`. A column without
    a sample must have zero deltas, and then adds nothing to a gradient.
    """

    values: Vector  # of its FlatParameters, like `gradient`
    gradient: Vector
    # For each layer: where its weight and its bias start in `values`, and the rows of `units` at
    # which its input starts, its output starts, and its output ends.
    layers: IndexMatrix
    units: Matrix  # (·, B) the input, each hidden layer after its activation, and the output
    deltas: Matrix  # like `units`: ∂loss / ∂(the linear layer's result)
    # Like `units`: what LayerNorm gave, with 1/σ for each layer and two rows of sums at the end.
    # It is empty in a network without LayerNorm.
    normalised: Matrix
    uses_tanh: bool  # otherwise ReLU


@subroutine
def with_values(mlp: Mlp, values: Vector) -> Mlp:
    """Other weights, in the same room."""
    return Mlp(
        values, mlp.gradient, mlp.layers, mlp.units, mlp.deltas, mlp.normalised, mlp.uses_tanh
    )


@subroutine
def inputs(mlp: Mlp) -> tuple[Matrix, Matrix]:
    """The input (in, B), and its deltas."""
    end = mlp.layers[0, 3]
    return mlp.units[:end], mlp.deltas[:end]


@subroutine
def outputs(mlp: Mlp) -> tuple[Matrix, Matrix]:
    """The output (out, B), and its deltas."""
    start = mlp.layers[-1, 3]
    return mlp.units[start:], mlp.deltas[start:]


@subroutine
def layer_parameters(vector: Vector, layers: IndexMatrix, layer: int) -> tuple[Matrix, Vector]:
    """A layer's weight (out, in) and bias (out,) in `values`, or their gradients in `gradient`."""
    weight, bias = layers[layer, 0], layers[layer, 1]
    width, height = layers[layer, 3] - layers[layer, 2], layers[layer, 4] - layers[layer, 3]
    matrix = vector[weight : weight + height * width].reshape((height, width))
    return matrix, vector[bias : bias + height]


@subroutine
def layer_rows(matrix: Matrix, layers: IndexMatrix, layer: int) -> tuple[Matrix, Matrix]:
    """The rows for a layer's input (in, B) and output (out, B), in a matrix like `units`."""
    return matrix[layers[layer, 2] : layers[layer, 3]], matrix[layers[layer, 3] : layers[layer, 4]]


@subroutine
def set_column(matrix: Matrix, row: int, column: int, vector: Vector) -> None:
    """Write a sample's vector downwards from that row."""
    for i in range(len(vector)):
        matrix[row + i, column] = vector[i]


@subroutine
def forward(mlp: Mlp) -> None:
    """h = activation(LayerNorm(W x + b)) for each hidden layer, and then W h + b."""
    forward_dropping(mlp, mlp.values[:0])


@subroutine
def forward_dropping(mlp: Mlp, kept: Vector) -> None:
    """Hidden ReLU unit i of sample j is multiplied by kept[i + j], unless that is empty."""
    layers, norms = mlp.layers, mlp.normalised
    for layer in range(len(layers)):
        weight, bias = layer_parameters(mlp.values, layers, layer)
        x, h = layer_rows(mlp.units, layers, layer)
        multiply(h, weight, x, False)
        _add_bias(h, bias)
        if layer < len(layers) - 1:
            if len(norms):
                _layer_norm(h, layer_rows(norms, layers, layer)[1], norms[-3 - layer], norms[-2])
            _activate(h, mlp.uses_tanh)
            if len(kept):
                _drop(h, kept, layers, layer)


@subroutine
def backward(mlp: Mlp, to_weights: bool, to_input: bool) -> None:
    """Carry the output's deltas back. The weights' gradients are added to what is there."""
    backward_dropping(mlp, mlp.values[:0], to_weights, to_input)


@subroutine
def backward_dropping(mlp: Mlp, kept: Vector, to_weights: bool, to_input: bool) -> None:
    layers, norms, last = mlp.layers, mlp.normalised, outputs(mlp)[1].reshape(-1)
    for i in range(len(last)):
        last[i] = ZERO if abs(last[i]) < _NEGLIGIBLE else last[i]
    for layer in range(len(layers) - 1, -1, -1):
        x = layer_rows(mlp.units, layers, layer)[0]
        d_x, delta = layer_rows(mlp.deltas, layers, layer)
        if to_weights:
            add_layer_gradients(mlp.gradient, layers, layer, delta, x)
        if layer > 0 or to_input:
            multiply(d_x, layer_parameters(mlp.values, layers, layer)[0], delta, True)
        if layer > 0:
            times_slope(d_x, x, mlp.uses_tanh)
            if len(kept):
                _drop(d_x, kept, layers, layer - 1)
            if len(norms):
                normalised = layer_rows(norms, layers, layer)[0]
                _layer_norm_backward(d_x, normalised, norms[-2 - layer], norms[-2], norms[-1])


@summing
def add_layer_gradients(
    gradient: Vector, layers: IndexMatrix, layer: int, delta: Matrix, x: Matrix
) -> None:
    """∂W += δ xᵀ and ∂b += Σ δ"""
    d_weight, d_bias = layer_parameters(gradient, layers, layer)
    add_outer_products(d_weight, delta, x)
    for unit in range(len(delta)):
        total = ZERO
        for sample in range(delta.shape[1]):
            total += delta[unit, sample]
        d_bias[unit] += total


@subroutine
def times_slope(delta: Matrix, hidden: Matrix, uses_tanh: bool) -> None:
    """Multiply by the activation's derivative where it gave `hidden`: 1 − h², or h > 0."""
    d, h = delta.reshape(delta.size), hidden.reshape(hidden.size)
    if uses_tanh:
        for i in range(len(d)):
            d[i] *= ONE - h[i] * h[i]
    else:
        for i in range(len(d)):
            d[i] *= _is_on(h[i])


@subroutine
def _drop(rows: Matrix, kept: Vector, layers: IndexMatrix, layer: int) -> None:
    """That hidden layer's `rows`. `kept` has a number for each hidden unit and for each sample."""
    first, samples = layers[layer, 3] - layers[0, 3], len(kept) - (layers[-1, 3] - layers[0, 3])
    for unit in range(len(rows)):
        row, factors = rows[unit], kept[first + unit :]
        for sample in range(samples):
            row[sample] *= factors[sample]


@subroutine
def _add_bias(h: Matrix, bias: Vector) -> None:
    for unit in range(len(h)):
        shift = bias[unit]
        for sample in range(h.shape[1]):
            h[unit, sample] += shift


@subroutine
def _activate(hidden: Matrix, uses_tanh: bool) -> None:
    h = hidden.reshape(hidden.size)
    if uses_tanh:
        for i in range(len(h)):
            h[i] = tanh(h[i])
    else:
        for i in range(len(h)):
            h[i] *= _is_on(h[i])


@subroutine
def _is_on(value: Float) -> Float:
    """ReLU's slope. As a factor it keeps a NaN, and needs no masked store, which AMD makes slow."""
    return np.float32(value > ZERO)


@subroutine
def _layer_norm(h: Matrix, normalised: Matrix, scale: Vector, mean: Vector) -> None:
    """h = (h − mean) / σ over each sample's units. `normalised` keeps that, and `scale` 1/σ."""
    height, width = h.shape
    share = np.float32(1 / height)
    fill(mean, ZERO)
    fill(scale, _EPSILON)
    for unit in range(height):
        for sample in range(width):
            mean[sample] += share * h[unit, sample]
    for unit in range(height):
        for sample in range(width):
            centred = h[unit, sample] - mean[sample]
            scale[sample] += share * centred * centred
    for sample in range(width):
        scale[sample] = ONE / math.sqrt(scale[sample])
    for unit in range(height):
        for sample in range(width):
            value = (h[unit, sample] - mean[sample]) * scale[sample]
            h[unit, sample] = normalised[unit, sample] = value


@subroutine
def _layer_norm_backward(
    delta: Matrix, normalised: Matrix, scale: Vector, mean: Vector, overlap: Vector
) -> None:
    """δ = (δ − mean(δ) − n · mean(δ n)) / σ, where n is the normalised value."""
    height, width = delta.shape
    share = np.float32(1 / height)
    fill(mean, ZERO)
    fill(overlap, ZERO)
    for unit in range(height):
        for sample in range(width):
            part = share * delta[unit, sample]
            mean[sample] += part
            overlap[sample] += part * normalised[unit, sample]
    for unit in range(height):
        for sample in range(width):
            along = mean[sample] + normalised[unit, sample] * overlap[sample]
            delta[unit, sample] = (delta[unit, sample] - along) * scale[sample]
