"""The fixed normalisation of observation vectors."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from runner.devices.transfer import to_device, to_numpy
from runner.envs.spaces import ObservationCodec, has_pixels

# An expert may hold a quantity almost still. Its deviation is then widened until a random
# policy's observations are about this many deviations away, so that no input is huge.
_RANDOM_SPREAD = 5.0
# A quantity of about unit size that varies by less is a constant with rounding errors.
ROUNDING_NOISE = 1e-6


def float32_step(values: np.ndarray) -> np.ndarray:
    """The distance between neighbouring float32 numbers of this size."""
    return np.spacing(np.abs(values).astype(np.float32))


class Normaliser(nn.Module):
    """x ↦ (x − mean) / deviation. Being fixed, it folds into a network's first layer."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: np.ndarray, deviation: np.ndarray, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("mean", to_device(mean.astype(np.float32), device))
        self.register_buffer("deviation", to_device(deviation.astype(np.float32), device))

    @classmethod
    def fit(
        cls,
        codec: ObservationCodec,
        typical: np.ndarray,
        random: np.ndarray,
        device: torch.device,
        coarse: bool = False,
    ) -> "Normaliser":
        """From (N, D) vectors: the expert's where there is one, and a random policy's, if any.

        `coarse` takes a large quantity that varies by a millionth of its size for a constant, as
        the networks in a checkpoint with no normaliser expect.
        """
        mean = typical.mean(axis=0, dtype=np.float64)
        spread = np.sqrt(np.square(random - mean).mean(axis=0)) if len(random) else 0
        deviation = np.maximum(typical.std(axis=0, dtype=np.float64), spread / _RANDOM_SPREAD)
        noise = ROUNDING_NOISE * np.abs(mean)
        if not coarse:
            noise = np.maximum(np.minimum(noise, ROUNDING_NOISE), float32_step(mean) / 2)
        constant = deviation <= noise + 1e-12
        deviation[constant] = np.maximum(np.abs(mean[constant]), 1)
        for part in codec.vectors.values():
            if has_pixels(part.space):
                deviation[part.columns] = 255
            elif not isinstance(part.space, spaces.Box):
                mean[part.columns], deviation[part.columns] = 0, 1
        return cls(mean, deviation, device)

    def centred(self, codec: ObservationCodec) -> "Normaliser":
        """With one deviation for all measured quantities, so that the faint ones stay faint."""
        deviation, measured = to_numpy(self.deviation).copy(), np.zeros(codec.size, bool)
        for part in codec.vectors.values():
            measured[part.columns] = np.dtype(part.space.dtype).kind == "f"
        measured[codec.older] = False
        measured &= deviation != np.maximum(np.abs(to_numpy(self.mean)), 1)  # as for a constant
        if measured.any():
            deviation[measured] = np.sqrt(np.square(deviation[measured], dtype=float).mean())
        return Normaliser(to_numpy(self.mean), deviation, self.mean.device)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.deviation

    def undo(self, vectors: Tensor) -> Tensor:
        return torch.addcmul(self.mean, vectors, self.deviation)
