"""Loading a checkpoint into tensors that keep their addresses, as kernels and graphs need."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def restore(own: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    """Overwrite the tensors of a `state_dict`. One that `saved` lacks is a KeyError."""
    for name, part in own.items():
        if isinstance(part, Tensor):
            part.detach().copy_(saved[name].reshape(part.shape))
        elif isinstance(part, Mapping):
            restore(part, saved[name])


class HasTensors:
    def load_state_dict(self: Any, state: dict[str, Any]) -> None:
        restore(self.state_dict(), state)
