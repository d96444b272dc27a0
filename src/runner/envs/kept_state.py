"""What an environment and its wrappers keep through `state_dict` and `load_state_dict`."""

import copy
import sys
from typing import Any

from runner.config.plain import from_plain, to_plain
from runner.envs.interface import layers_of
from runner.errors import InputError


class KeptState:
    """It is false if no layer has both methods."""

    def __init__(self, env: Any) -> None:
        savers = (layer for layer in layers_of(env)[::-1] if hasattr(layer, "state_dict"))
        self._layers = [layer for layer in savers if hasattr(layer, "load_state_dict")]

    def __bool__(self) -> bool:
        return bool(self._layers)

    def read(self) -> Any:
        """As plain data."""
        torch = sys.modules.get("torch")  # an environment's own process does without it
        states = [copy.deepcopy(layer.state_dict()) for layer in self._layers]
        return to_plain(states, "The environment's state_dict", (torch.Tensor,) if torch else ())

    def load(self, states: Any) -> None:
        """A checkpoint from before the environment had a `state_dict` holds none."""
        if not (states := from_plain(states)):
            return
        if len(states) != len(self._layers):
            raise InputError(
                f"The checkpoint holds the state_dict of {len(states)} of the environment and its "
                f"wrappers, and now {len(self._layers)} of them have one. Restore the environment "
                "that the run began with, or start a new run with init_from."
            )
        for layer, state in zip(self._layers, states, strict=True):
            layer.load_state_dict(copy.deepcopy(state))
