"""Under init_from, a cloning term holds SAC's actor near the policy that it started from."""

from typing import Any

import torch

from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.learners.actor import ActorNetwork
from runner.learners.objective import Cloning

_ROWS, _BATCH_SIZE = 2048, 64
_AT_FIRST = 15  # times learner.anchor_weight
# The weight falls to that value over the whole of a short run, and over half of a long one, but
# at least these steps. It goes on falling, because critics with more data need less holding back.
_LEAST_STEPS = 50_000


class Anchor:
    """Without it, Adam follows a young critic's noise as fast as it would a true gradient."""

    def __init__(self, encoder: Encoder, weight: float, total_steps: int) -> None:
        self._rows, self._first_weight = encoder.allocate(_ROWS), _AT_FIRST * weight
        self._span = min(total_steps, max(_LEAST_STEPS, total_steps / 2))
        for tensor in self._rows.tensors.values():
            tensor.zero_()
        self._weight, self._is_set = self._rows.rows.new_zeros(()), False
        self.cloning = Cloning(self._rows, self._weight, _BATCH_SIZE)

    @torch.no_grad()
    def hold(self, actor: ActorNetwork, buffer: Buffer, steps: int, share: float) -> None:
        """Before each round in which the actor moves. The first notes where it stands.

        `share` is the actor's, of the learning rate. A low rate alone would hardly ease it in,
        because Adam soon gets to wherever critics and anchor balance.
        """
        if not self._is_set:
            spread = torch.arange(_ROWS, device=self._weight.device) * buffer.size // _ROWS
            self._rows.gather(buffer.storage, spread)
            for part in self._rows.chunks():
                outputs, no_noise = actor.outputs(part.obs), torch.zeros_like(part.action)
                if buffer.encoder.actions.continuous:
                    part.action.copy_(actor.distribution.sample(outputs, no_noise))
                else:
                    part.action.copy_(outputs.softmax(1))
            self._is_set = True
        self._weight.fill_(self._first_weight / _AT_FIRST ** (steps / self._span) / share)

    def state_dict(self) -> dict[str, Any]:
        return {"is_set": self._is_set, "rows": self._rows.tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._is_set = state["is_set"]
        for name, tensor in self._rows.tensors.items():
            tensor.copy_(state["rows"][name])
