"""Actions as residuals, where they are targets that lie close to an observed position.

What the expert means is then a small difference between two large numbers. A network spends its
precision on copying the position, and critics and a discriminator hardly see the difference.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from runner.devices.transfer import to_device

# atanh is linear between these knots and constant beyond them, so that ReLU units can give it.
_REACH, _PIECES = 2.0, 32
LEVELS = np.linspace(-_REACH, _REACH, _PIECES + 1)
KNOTS = np.tanh(LEVELS)
_BENDS = np.diff(np.diff(LEVELS) / np.diff(KNOTS), prepend=0, append=0)
_INSIDE = 1 - 1e-6  # a bound has no finite atanh

Linear = tuple[Tensor, Tensor]  # a weight and a bias


class Residual(nn.Module):
    """a = tanh(atanh(p) + d + scale · atanh(u)), for the action a and the residual u in [−1, 1].

    The position p and the drift d are linear in the normalised observation. The position is the
    same for every step of a chunk. Where both are 0 and the scale is 1, u is a.
    """

    position_weight: Tensor  # (n, D), for the n numbers of a single action
    position_bias: Tensor
    drift_weight: Tensor  # (A, D), for those of a whole chunk
    drift_bias: Tensor
    scale: Tensor
    knots: Tensor
    bends: Tensor

    def __init__(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        super().__init__()
        for name, values in state.items():
            self.register_buffer(name, values.to(device))
        for name, numbers in (("knots", KNOTS), ("bends", _BENDS)):
            self.register_buffer(
                name, to_device(np.asarray(numbers, np.float32), device), persistent=False
            )

    def forward(self, vectors: Tensor, actions: Tensor) -> Tensor:
        """(N, A) residuals."""
        return ((_atanh(actions) - self._baseline(vectors)) / self.scale).tanh()

    def undo(self, vectors: Tensor, residuals: Tensor) -> Tensor:
        """(N, A) actions."""
        return torch.addcmul(self._baseline(vectors), self.scale, _atanh(residuals)).tanh()

    def widened(self, layers: list[int]) -> list[int]:
        """The hidden layers of an actor that is `folded`."""
        count, inputs = len(self.position_bias), 2 * self.drift_weight.shape[1]
        first = layers[0] + count * len(self.knots) + inputs
        return [first, *(width + count + inputs for width in layers[1:])]

    def folded(self, hidden: list[Linear], mean: Linear, log_std: Linear) -> list[Linear]:
        """A ReLU actor of residuals as one of actions, with its layers in that order, on the CPU.

        Further units carry atanh(p) + _REACH through it, and the observation with either sign.
        """
        own, (weight, bias) = Residual(self.state_dict(), torch.device("cpu")), hidden[0]
        count, signs = len(own.position_bias), torch.eye(weight.shape[1])
        signs = torch.cat([signs, -signs])
        weights = weight, own.position_weight.repeat_interleave(len(KNOTS), 0), signs
        biases = bias, (own.position_bias[:, None] - own.knots).flatten(), torch.zeros(len(signs))
        layers = [(torch.cat(weights), torch.cat(biases))]
        carried = torch.block_diag(*[own.bends[None]] * count, torch.eye(len(signs)))
        for weight, bias in hidden[1:]:
            biases = bias, torch.zeros(count), torch.zeros(len(signs))
            layers.append((torch.block_diag(weight, carried), torch.cat(biases)))
            carried = torch.eye(len(carried))
        each_step = torch.eye(count).repeat(len(own.scale) // count, 1)
        baseline = torch.cat([each_step, own.drift_weight @ signs.T], 1) @ carried
        offset = own.drift_bias - _REACH
        return [
            *layers,
            (torch.cat([own.scale[:, None] * mean[0], baseline], 1), own.scale * mean[1] + offset),
            (torch.cat([log_std[0], torch.zeros_like(baseline)], 1), log_std[1] + own.scale.log()),
        ]

    def _baseline(self, vectors: Tensor) -> Tensor:
        """(N, A) atanh(p) + d"""
        positions = nn.functional.linear(vectors, self.position_weight, self.position_bias)
        levels = ((positions[..., None] - self.knots).relu() * self.bends).sum(2) - _REACH
        drift = nn.functional.linear(vectors, self.drift_weight, self.drift_bias)
        return drift + levels.repeat(1, len(self.scale) // len(self.position_bias))


def _atanh(values: Tensor) -> Tensor:
    return values.clamp(-_INSIDE, _INSIDE).atanh()
