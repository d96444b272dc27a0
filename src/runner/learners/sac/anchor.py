"""Under init_from, a cloning term holds SAC's actor near the policy that it started from."""

from typing import Any

import torch

from runner.data.buffer import Buffer
from runner.learners.actor import Actor
from runner.learners.objective import Cloning

_ROWS, _BATCH_SIZE = 2048, 64
_ROUNDS_A_DRAW = 25
# Half of the rows get noise of this many standard deviations. That holds the actor also beside the
# states that it has visited, where the critics can only guess.
_JITTER = 0.3
_AT_FIRST = 15  # times learner.anchor_weight
# The weight falls to that value over the whole of a short run, and over half of a long one, but
# at least these steps. After that it falls only as 1 / steps, because an actor set free drifts.
_LEAST_STEPS = 50_000


class Anchor:
    """Without it, Adam follows a young critic's noise as fast as it would a true gradient."""

    def __init__(self, actor: Actor, weight: float, total_steps: int) -> None:
        self._actor, self._start = actor, actor.network.flat.values.clone()
        self._rows, self._usual_weight = actor.encoder.allocate(_ROWS), weight
        self._span = min(total_steps, max(_LEAST_STEPS, total_steps / 2))
        for tensor in self._rows.tensors.values():
            tensor.zero_()
        self._weight, self._rounds = self._rows.rows.new_zeros(()), 0
        self.cloning = Cloning(self._rows, self._weight, _BATCH_SIZE)

    @torch.no_grad()
    def hold(self, buffer: Buffer, steps: int, share: float) -> None:
        """Before each round in which the actor moves. The first notes where it stands.

        `share` is the actor's, of the learning rate. A low rate alone would hardly ease it in,
        because Adam soon gets to wherever critics and anchor balance.
        """
        if not self._rounds:
            self._start.copy_(self._actor.network.flat.values)
        if self._rounds % _ROUNDS_A_DRAW == 0:
            self._draw_states(buffer)
            self._label()
        self._rounds += 1
        progress = steps / self._span
        factor = _AT_FIRST ** (1 - progress) if progress < 1 else 1 / progress
        self._weight.fill_(self._usual_weight * factor / share)

    def _draw_states(self, buffer: Buffer) -> None:
        generator, device = self._actor.generator, self._weight.device
        rows = torch.zeros(_ROWS, dtype=torch.int64, device=device)
        self._rows.gather(buffer.storage, rows.random_(buffer.size, generator=generator))
        jittered = self._rows.obs.vector[: _ROWS // 2]
        if jittered.numel():  # images stay as they are
            noise = jittered.new_empty(jittered.shape).normal_(generator=generator)
            jittered.addcmul_(noise, jittered.std(0), value=_JITTER)

    def _label(self) -> None:
        """Write what the starting policy does in those states."""
        network = self._actor.network
        current = network.flat.values.clone()
        network.flat.values.copy_(self._start)
        for part in self._rows.chunks():
            outputs, no_noise = network.outputs(part.obs), torch.zeros_like(part.action)
            if self._actor.encoder.actions.continuous:
                part.action.copy_(network.distribution.sample(outputs, no_noise))
            else:
                part.action.copy_(outputs.softmax(1))
        network.flat.values.copy_(current)

    def state_dict(self) -> dict[str, Any]:
        start = self._actor.network.flat.split(self._start)
        return {"rounds": self._rounds, "start": start, "rows": self._rows.tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rounds = state["rounds"]
        self._actor.network.flat.load(self._start, state["start"])
        for name, tensor in self._rows.tensors.items():
            tensor.copy_(state["rows"][name])
