"""Features extractors for observations that SB3's own do not take.

They are local classes, which are pickled whole, so that SB3 loads policy.zip without this package.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    NatureCNN,
)
from torch import Tensor, nn

from runner.envs.spaces import WHOLE, ObservationCodec, Space, Waves
from runner.nn.angles import wave_layer

IMAGE_FEATURES = 16
_LARGEST_SIDE = 32  # to which a frame is scaled down
_SMALLEST_PICTURE = 16  # pixels a side


def image_encoder() -> Any:
    """A small CNN, from frames of that shape with values up to 255 to features in [−1, 1].

    In a picture they are the places of keypoints (Levine et al., 2016), which stay meaningful where
    no demonstration went. A grid of a few cells has a linear layer instead.
    """

    class Keypoints(nn.Module):
        """The mean place (y, x) under each channel's softmax."""

        def __init__(self, height: int, width: int) -> None:
            super().__init__()
            axes = torch.linspace(-1, 1, height), torch.linspace(-1, 1, width)
            self.register_buffer("places", torch.cartesian_prod(*axes))

        def forward(self: Any, maps: Tensor) -> Tensor:
            return (maps.flatten(2).softmax(2) @ self.places).flatten(1)

    class ImageEncoder(nn.Module):
        def __init__(self, shape: Sequence[int]) -> None:
            super().__init__()
            shape = (1, *shape) if len(shape) == 2 else tuple(shape)
            channels, *sides = shape if shape[0] == min(shape) else (shape[2], *shape[:2])
            self.channels = channels
            self.pooled = [-(-side // _LARGEST_SIDE) for side in sides]
            sides = [side // pooled for side, pooled in zip(sides, self.pooled, strict=True)]
            # Until demonstrations set these, values from 0 to 255 become those from −2 to 2.
            self.register_buffer("whitening", torch.eye(channels)[:, :, None, None] / 64)
            self.register_buffer("offset", torch.full((channels,), -2.0))
            if min(sides) < _SMALLEST_PICTURE:
                first = [nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
                last = [
                    nn.Flatten(),
                    nn.Linear(32 * (sides[0] - 4) * (sides[1] - 4), IMAGE_FEATURES),
                ]
                self.layers = nn.Sequential(*first, *last, nn.LayerNorm(IMAGE_FEATURES), nn.Tanh())
            else:
                self.layers = nn.Sequential(
                    *(nn.Conv2d(channels, 16, 4, stride=2), nn.ReLU()),
                    nn.Conv2d(16, IMAGE_FEATURES // 2, 3, padding=1),
                    Keypoints(*(side // 2 - 1 for side in sides)),
                )

        def small(self, frames: Tensor) -> Tensor:
            """(N, C, H, W), from channels that are first, last or absent."""
            frames = frames[:, None] if frames.dim() == 3 else frames
            frames = frames if frames.shape[1] == self.channels else frames.permute(0, 3, 1, 2)
            (rows, columns), (height, width) = self.pooled, frames.shape[2:]
            # The mean of each block, several times as fast as avg_pool2d on a CPU.
            whole = frames[:, :, : height - height % rows, : width - width % columns].float()
            lines: Any = sum(whole[:, :, first::rows] for first in range(rows))
            blocks: Any = sum(lines[..., first::columns] for first in range(columns))
            return blocks / (rows * columns)

        def features(self: Any, small: Tensor) -> Tensor:
            return self.layers(nn.functional.conv2d(small, self.whitening, self.offset))

        def forward(self, frames: Tensor) -> Tensor:
            return self.features(self.small(frames))

    return ImageEncoder


def feature_space(space: Space, images: Sequence[str]) -> Space:
    """With an encoder's features in place of those parts."""
    features = spaces.Box(-1, 1, (IMAGE_FEATURES,))
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(k, features if k in images else v) for k, v in space.items()])
    return features if images else space


def encoding_extractor(images: Sequence[str], waves: Waves | None) -> type[BaseFeaturesExtractor]:
    """It passes those parts through an `image_encoder` each, flattens the others, and applies any
    `waves` to the result."""
    encoder, layer, lists = image_encoder(), wave_layer(), waves.lists() if waves else None

    class EncodingExtractor(BaseFeaturesExtractor):
        def __init__(self, observation_space: Any) -> None:
            parts = getattr(observation_space, "spaces", {WHOLE: observation_space})
            others = [
                get_flattened_obs_dim(part) for key, part in parts.items() if key not in images
            ]
            size = len(lists[0]) if lists else IMAGE_FEATURES * len(images) + sum(others)
            super().__init__(observation_space, size)
            self.waves = layer(*lists) if lists else nn.Identity()
            self.encoders = nn.ModuleList(encoder(parts[key].shape) for key in images)
            # SB3 divides what it takes for an image by 255.
            self.scales = {key: 255 if is_image_space(part) else 1 for key, part in parts.items()}

        def forward(self, observations: Any) -> Tensor:
            parts = dict(observations) if isinstance(observations, dict) else {WHOLE: observations}
            for key, own in zip(images, self.encoders, strict=True):
                parts[key] = own(self.scales[key] * parts[key])
            return self.waves(torch.cat([parts[key].flatten(1) for key in self.scales], dim=1))

    return EncodingExtractor


def own_extractor(codec: ObservationCodec) -> type[BaseFeaturesExtractor] | None:
    """None where SB3's will do."""
    grey = [key for key in codec.image_shapes if len(codec.parts[key].shape or ()) == 2]
    if grey == [WHOLE]:
        return _grey_cnn()
    awkward = any("." in key or hasattr(nn.ModuleDict(), key) for key in codec.parts)
    return _numbered_extractor(grey) if grey or awkward else None


def _grey_cnn() -> type[NatureCNN]:
    """SB3 takes a frame with no channel axis for plain numbers, and does not scale it."""

    class GreyCnn(NatureCNN):
        def __init__(self, observation_space: spaces.Box, **kwargs: Any) -> None:
            super().__init__(spaces.Box(0, 255, (1, *observation_space.shape), np.uint8), **kwargs)

        def forward(self, observations: Tensor) -> Tensor:
            return super().forward(observations[:, None] / 255)

    return GreyCnn


def _numbered_extractor(grey: list[str]) -> type[CombinedExtractor]:
    """For a Dict with such frames, or with keys that torch refuses as the names of modules."""

    class NumberedExtractor(CombinedExtractor):
        def __init__(self, observation_space: spaces.Dict, **kwargs: Any) -> None:
            parts: dict[str, Any] = dict(observation_space.spaces)
            parts |= {key: spaces.Box(0, 255, (1, *parts[key].shape), np.uint8) for key in grey}
            numbered = [(str(n), part) for n, part in enumerate(parts.values())]
            super().__init__(spaces.Dict(numbered), **kwargs)
            self.part_names = list(parts)

        def forward(self, observations: dict[str, Tensor]) -> Tensor:
            parts = observations | {key: observations[key][:, None] / 255 for key in grey}
            return super().forward({str(n): parts[key] for n, key in enumerate(self.part_names)})

    return NumberedExtractor
