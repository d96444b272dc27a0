"""All that SAC does differently when its actor comes from init_from and its critics are new."""

from typing import Any

import numpy as np
import torch

from runner.config.schema import guiding_steps
from runner.data.buffer import Buffer
from runner.envs.spaces import Observations
from runner.learners.objective import Cloning, Objective
from runner.learners.sac.settings import SacSettings
from runner.learners.setup import Setup
from runner.learners.update import Update
from runner.nn.state import restore

LOG_STD = -1.0  # new critics need more varied actions than a clone has
_ROUNDS_OF_CRITICS_ALONE = 8  # for each round that is due
_ROWS, _BATCH_SIZE = 2048, 64
_ROUNDS_A_DRAW = 25
# Half of the rows get noise of this many standard deviations. That holds the actor also beside the
# states that it has visited, where the critics can only guess.
_JITTER = 0.3
# The weight falls from this many times learner.anchor_weight to that value, by the time that the
# critics can guide the actor or a shorter run ends. Below that, the actor would drift.
_AT_FIRST = 15


class FineTuning:
    def __init__(self, settings: SacSettings, setup: Setup, objective: Objective) -> None:
        self._policy, free = setup.policy, not objective.cloning
        self._noiseless_envs = setup.n_envs // 4 if free else 0
        weight = settings.anchor_weight
        self.anchor = Anchor(setup, weight) if free and weight else None

    def calm(self, samples: np.ndarray, observations: Observations, actor_share: float) -> None:
        """Critics must also see what the policy does without noise, such as coming to a stop."""
        if (count := self._noiseless_envs) and actor_share == 1:
            samples[:count] = self._policy.sample(observations)[:count]

    def prepare(
        self, updater: Update, buffer: Buffer, rate: float, steps: int, actor_share: float
    ) -> None:
        """Before each round of updates."""
        if not actor_share:
            for _ in range(_ROUNDS_OF_CRITICS_ALONE - 1):
                updater.run(rate, 0.0)
        elif self.anchor:
            self.anchor.hold(buffer, steps, actor_share)


class Anchor:
    """A cloning term towards a frozen copy of the policy.

    Without it, Adam follows a young critic's noise as fast as it would a true gradient.
    """

    def __init__(self, setup: Setup, weight: float) -> None:
        self._live, self._generator = setup.policy, setup.generator
        self.frozen, encoder = setup.policy.copy(), setup.policy.encoder
        self._rows, self._usual_weight = encoder.allocate(_ROWS), weight
        self._span = min(setup.total_steps, guiding_steps(encoder.actions.size))
        for tensor in self._rows.tensors.values():
            tensor.zero_()
        self._weight, self._rounds = self._rows.rows.new_zeros(()), 0
        self.cloning = Cloning(self._rows, self._weight, _BATCH_SIZE)

    @torch.no_grad()
    def hold(self, buffer: Buffer, steps: int, share: float) -> None:
        """Before each round in which the actor moves. The first notes where it stands.

        `share` is the actor's, of the learning rate. A low rate alone would hardly slow it,
        because Adam soon gets to wherever critics and anchor balance.
        """
        if not self._rounds:
            self.frozen = self._live.copy()
        if self._rounds % _ROUNDS_A_DRAW == 0:
            self._draw_states(buffer)
            self._label()
        self._rounds += 1
        self._weight.fill_(self._usual_weight * _AT_FIRST ** (1 - self.progress(steps)) / share)

    def progress(self, steps: int) -> float:
        """Of the weight's fall, from 0 to 1."""
        return min(steps / self._span, 1)

    def _draw_states(self, buffer: Buffer) -> None:
        buffer.sampler(self._rows, self._generator).draw()
        jittered = self._rows.obs.vector[: _ROWS // 2]
        if jittered.numel():  # images stay as they are
            noise = jittered.new_empty(jittered.shape).normal_(generator=self._generator)
            jittered.addcmul_(noise, jittered.std(0), value=_JITTER)

    def _label(self) -> None:
        """Write what the frozen policy does in those states."""
        self.frozen.follow(self._live)
        actor, continuous = self.frozen.actor, self.frozen.encoder.actions.continuous
        for part in self._rows.chunks():
            outputs, no_noise = actor.outputs(part.obs), torch.zeros_like(part.action)
            usual = actor.distribution.sample(outputs, no_noise)
            part.action.copy_(usual if continuous else outputs.softmax(1))

    def state_dict(self) -> dict[str, Any]:
        start = self.frozen.actor.flat.state_dict()
        return {"rounds": self._rounds, "start": start, "rows": self._rows.tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rounds = state["rounds"]
        restore(self.state_dict(), state)
