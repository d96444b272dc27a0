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
    """a = tanh(atanh(p) + m + scale · atanh(u)), for the action a and the residual u in [−1, 1].

    The position p and the motion m are linear in the normalised observation. The position is the
    same for every step of a chunk. Where both are 0 and the scale is 1, u is a.
    """

    position_weight: Tensor  # (n, D), for the n numbers of a single action
    position_bias: Tensor
    motion_weight: Tensor  # (A, D), for those of a whole chunk
    motion_bias: Tensor
    scale: Tensor
    knots: Tensor
    bends: Tensor

    def __init__(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        super().__init__()
        for name, values in state.items():
            self.register_buffer(name, values.to(device))
        for name, numbers in (("knots", KNOTS), ("bends", _BENDS)):
            self.register_buffer(name, to_device(np.float32(numbers), device), persistent=False)

    def forward(self, vectors: Tensor, actions: Tensor) -> Tensor:
        """(N, A) residuals."""
        return ((_atanh(actions) - self._baseline(vectors)) / self.scale).tanh()

    def undo(self, vectors: Tensor, residuals: Tensor) -> Tensor:
        """(N, A) actions."""
        return torch.addcmul(self._baseline(vectors), self.scale, _atanh(residuals)).tanh()

    def widened(self, layers: list[int]) -> list[int]:
        """The hidden layers of an actor that is `folded`."""
        count, moving = len(self.position_bias), 2 * int(self.motion_weight.cpu().any(0).sum())
        first = layers[0] + count * len(self.knots) + moving
        return [first, *(width + count + moving for width in layers[1:])]

    def folded(self, hidden: list[Linear], mean: Linear, log_std: Linear) -> list[Linear]:
        """A ReLU actor of residuals as one of actions, with its layers in that order, on the CPU.

        Further units carry atanh(p) + _REACH through it, and ±x for each x that the motion reads.
        """
        own, (weight, bias) = Residual(self.state_dict(), torch.device("cpu")), hidden[0]
        count, picks = len(own.position_bias), torch.eye(weight.shape[1])[own.motion_weight.any(0)]
        picks = torch.cat([picks, -picks])
        weights = weight, own.position_weight.repeat_interleave(len(KNOTS), 0), picks
        biases = bias, (own.position_bias[:, None] - own.knots).flatten(), torch.zeros(len(picks))
        layers = [(torch.cat(weights), torch.cat(biases))]
        carried = torch.block_diag(*[own.bends[None]] * count, torch.eye(len(picks)))
        for weight, bias in hidden[1:]:
            biases = bias, torch.zeros(count), torch.zeros(len(picks))
            layers.append((torch.block_diag(weight, carried), torch.cat(biases)))
            carried = torch.eye(len(carried))
        each_step = torch.eye(count).repeat(len(own.scale) // count, 1)
        baseline = torch.cat([each_step, own.motion_weight @ picks.T], 1) @ carried
        offset = own.motion_bias - _REACH
        return [
            *layers,
            (torch.cat([own.scale[:, None] * mean[0], baseline], 1), own.scale * mean[1] + offset),
            (torch.cat([log_std[0], torch.zeros_like(baseline)], 1), log_std[1] + own.scale.log()),
        ]

    def _baseline(self, vectors: Tensor) -> Tensor:
        """(N, A) atanh(p) + m"""
        positions = nn.functional.linear(vectors, self.position_weight, self.position_bias)
        levels = ((positions[..., None] - self.knots).relu() * self.bends).sum(2) - _REACH
        motion = nn.functional.linear(vectors, self.motion_weight, self.motion_bias)
        return motion + levels.repeat(1, len(self.scale) // len(self.position_bias))


def _atanh(values: Tensor) -> Tensor:
    return values.clamp(-_INSIDE, _INSIDE).atanh()
