"""What an image encoder's frames go through in training: whitening and random shifts."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SHIFT = 4 / 84  # of a frame's side, as in DrQ-v2 (Yarats et al., 2022)
WHITENED_FRAMES = 1000  # are enough to go by
_FAINTEST = 1e-2  # of the channels' largest variance; whitening lifts nothing that is fainter


def shifted(frames: Tensor, generator: torch.Generator) -> Tensor:
    """Each of (N, C, H, W) by its own random number of pixels. The edge fills the gap."""
    for axis in (2, 3):
        size = frames.shape[axis]
        if reach := round(_SHIFT * size):
            moves = frames.new_empty(len(frames), 1, dtype=torch.int64)
            moves.random_(-reach, reach + 1, generator=generator)
            places = (torch.arange(size, device=frames.device) + moves).clamp(0, size - 1)
            places = places[:, None, :, None] if axis == 2 else places[:, None, None]
            frames = frames.gather(axis, places.expand_as(frames))
    return frames


def fit_whitening(encoder: nn.Module, frames: Tensor) -> None:
    """Stacked frames are nearly alike. Whitened, their differences count as much as they do."""
    pixels = frames.transpose(0, 1).flatten(1).cpu().double()
    variances, axes = torch.linalg.eigh(torch.atleast_2d(pixels.cov()))
    scales = (variances.clamp(min=0) + _FAINTEST * variances.max() + 1e-6).rsqrt()
    matrix = axes * scales @ axes.T
    encoder.get_buffer("whitening").copy_(matrix[:, :, None, None].float())
    encoder.get_buffer("offset").copy_(-functional.linear(pixels.mean(1), matrix).float())
