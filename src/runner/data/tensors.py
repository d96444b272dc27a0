"""What an `Encoder` does, for a simulator whose tensors never leave the device."""

import torch
from torch import Tensor, nn

from runner.data.encoder import Encoder
from runner.data.transitions import Obs
from runner.devices.transfer import to_device
from runner.envs.spaces import ObservationCodec, as_chw
from runner.nn.angles import wave_layer


class TensorEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, actions = encoder, encoder.actions
        self._dtype = getattr(torch, str(actions.space.dtype))
        self._waves = waves_of(encoder.observations).to(encoder.device)
        if actions.continuous:
            numbers = actions.centre, actions.radius, actions.low, actions.high
            self._box = [to_device(each, encoder.device).float() for each in numbers]

    def obs(self, parts: dict[str, Tensor]) -> Obs:
        codec, first = self._encoder.observations, next(iter(parts.values()))
        columns = [flat(parts[key], part.flatten.categories) for key, part in codec.vectors.items()]
        vector = torch.cat([first.new_zeros(len(first), 0, dtype=torch.float32), *columns], dim=1)
        images = {key: as_chw(parts[key], shape) for key, shape in codec.image_shapes.items()}
        return Obs(self._encoder.normaliser(self._waves(vector)), images)

    def actions(self, obs: Obs, samples: Tensor) -> tuple[Tensor, Tensor]:
        """An actor's samples as the environment takes them, and as the buffer holds them."""
        codec, residual = self._encoder.actions, self._encoder.residual
        if codec.continuous:
            centre, radius, low, high = self._box
            scaled = residual.undo(obs.vector, samples) if residual else samples
            sent = torch.addcmul(centre, radius, scaled).clamp(low, high)
            stored = samples if residual else (sent - centre) / radius
        else:
            sent, stored = samples, flat(samples, codec.categories)
        return sent.to(self._dtype).reshape(len(sent), *codec.space.shape or ()), stored


def waves_of(codec: ObservationCodec) -> nn.Module:
    return wave_layer()(*codec.waves.lists()) if codec.waves else nn.Identity()


def flat(values: Tensor, categories: list[int]) -> Tensor:
    """(N, ·) floats, with categories one-hot."""
    rows = values.flatten(1) if values.dim() > 1 else values[:, None]
    if not categories:
        return rows.float()
    pairs = zip(rows.split(1, dim=1), categories, strict=True)
    return torch.cat([c == torch.arange(n, device=rows.device) for c, n in pairs], dim=1).float()
