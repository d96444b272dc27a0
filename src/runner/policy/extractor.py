"""Features extractors for observations that SB3's own do not take.

They are local classes, which are pickled whole, so that SB3 loads policy.zip without this package.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    NatureCNN,
)
from torch import Tensor, nn

from runner.envs.spaces import WHOLE, ObservationCodec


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
