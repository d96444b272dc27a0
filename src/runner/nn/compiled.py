"""torch's networks and optimisers as the kernels take them: views of the same memory."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from runner.devices.transfer import to_numpy
from runner.kernels.adam import AdamState
from runner.kernels.distributions import BERNOULLI, CATEGORICAL, GAUSSIAN, SQUASHED_GAUSSIAN, Head
from runner.kernels.mlp import Mlp
from runner.kernels.simd import LANES
from runner.nn import distributions
from runner.nn.adam import Adam
from runner.nn.flat import FlatParameters, Layer


def shared(tensor: Tensor) -> np.ndarray:
    """A CPU tensor's own memory, for a kernel to read and write. A scalar has shape (1,)."""
    return np.atleast_1d(to_numpy(tensor))


def adam_state(adam: Adam) -> AdamState:
    tensors = adam.flat.values, adam.flat.gradient, adam.means, adam.squares, adam.steps, adam.rate
    return AdamState._make([*map(shared, tensors), np.float32(adam.epsilon)])


def build_head(distribution: distributions.Distribution) -> Head:
    nothing = np.zeros(0, np.float32)
    head = Head(SQUASHED_GAUSSIAN, np.zeros(0, np.int64), nothing, nothing)
    match distribution:
        case distributions.Gaussian(log_std=log_std) if log_std.grad is not None:
            return Head(GAUSSIAN, head.starts, shared(log_std), shared(log_std.grad))
        case distributions.Categorical(sizes=sizes):
            return head._replace(kind=CATEGORICAL, starts=np.cumsum([0, *sizes]))
        case distributions.Bernoulli():
            return head._replace(kind=BERNOULLI)
    return head


def build_mlp(
    flat: FlatParameters,
    layers: Sequence[Layer],
    activation: str,
    batch_size: int,
    layer_norm: bool = False,
) -> Mlp:
    """Linear modules that lie side by side make one layer."""
    table, row = [], 0
    for layer in layers:
        weight, bias = f"{layer[0]}.weight", f"{layer[0]}.bias"
        height, width = flat.shapes[weight]
        rows = row, row + width, row + width + height * len(layer)
        table.append([flat.offsets[weight], flat.offsets[bias], *rows])
        row += width
    end = rows[-1]
    return Mlp(
        shared(flat.values),
        shared(flat.gradient),
        np.array(table, np.int64),
        columns(end, batch_size),
        columns(end, batch_size),
        columns(end + len(layers) + 2 if layer_norm else 0, batch_size),
        activation == "tanh",
    )


def columns(height: int, batch_size: int) -> np.ndarray:
    """Zeros (height, B). torch allocates them, because it aligns memory for the widest vectors."""
    return shared(torch.zeros(height, math.ceil(batch_size / LANES) * LANES))
