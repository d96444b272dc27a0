"""SB3's features extractor for Dict observations, with keys that torch refuses as module names."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import Tensor, nn


def has_awkward_keys(space: spaces.Space[Any]) -> bool:
    keys = space.spaces if isinstance(space, spaces.Dict) else ()
    return any("." in key or hasattr(nn.ModuleDict(), key) for key in keys)


def numbered_extractor() -> type[CombinedExtractor]:
    """A local class is pickled whole, so that SB3 loads policy.zip without this package."""

    class NumberedExtractor(CombinedExtractor):
        def __init__(self, observation_space: spaces.Dict, **kwargs: Any) -> None:
            parts = [(str(n), part) for n, part in enumerate(observation_space.spaces.values())]
            super().__init__(spaces.Dict(parts), **kwargs)
            self.part_names = list(observation_space.spaces)

        def forward(self, observations: dict[str, Tensor]) -> Tensor:
            return super().forward({str(n): observations[k] for n, k in enumerate(self.part_names)})

    return NumberedExtractor
