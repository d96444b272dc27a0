"""Under init_from, a cloning term holds SAC's actor near the policy that it started from."""

from typing import Any

import torch

from runner.data.buffer import Buffer
from runner.learners.actor import Actor
from runner.learners.objective import Cloning
from runner.learners.warmup import settling_steps

_ROWS, _BATCH_SIZE = 2048, 64
_ROUNDS_A_DRAW = 25
# Half of the rows get noise of this many standard deviations. That holds the actor also beside the
# states that it has visited, where the critics can only guess.
_JITTER = 0.3
# The weight falls from this many times learner.anchor_weight to that value, while the critics
# settle or by the end of a shorter run. It falls no further, because an actor set free drifts.
_AT_FIRST = 15


class Anchor:
    """Without it, Adam follows a young critic's noise as fast as it would a true gradient."""

    def __init__(self, actor: Actor, weight: float, total_steps: int) -> None:
        self._actor, self._start = actor, actor.network.flat.values.clone()
        self._rows, self._usual_weight = actor.encoder.allocate(_ROWS), weight
        self._span = min(total_steps, settling_steps(actor.encoder.actions.size))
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
        self._weight.fill_(self._usual_weight * _AT_FIRST ** (1 - self.progress(steps)) / share)

    def progress(self, steps: int) -> float:
        """Of the weight's fall, from 0 to 1."""
        return min(steps / self._span, 1)

    def _draw_states(self, buffer: Buffer) -> None:
        generator = self._actor.generator
        buffer.sampler(self._rows, generator).draw()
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
