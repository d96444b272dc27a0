"""`ObservationCodec.waves` in torch."""

from typing import Any

import torch
from torch import Tensor, nn


def wave_layer() -> Any:
    """A local class, which policy.zip can hold whole."""

    class WaveLayer(nn.Module):
        def __init__(self, sources: list[int], rates: list[float], phases: list[float]) -> None:
            super().__init__()
            for name, values in (("sources", sources), ("rates", rates), ("phases", phases)):
                self.register_buffer(name, torch.tensor(values), persistent=False)

        def forward(self: Any, vectors: Tensor) -> Tensor:
            values = vectors.index_select(1, self.sources)
            return torch.where(self.rates > 0, (values * self.rates + self.phases).sin(), values)

    return WaveLayer
