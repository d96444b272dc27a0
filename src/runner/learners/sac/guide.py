"""All that SAC does differently when its actor is skilled and its critics are new.

The start's error sets the size of the noise and the weight of the anchor.
"""

import math
from typing import Any

from runner.data.buffer import Buffer
from runner.learners.objective import Cloning
from runner.learners.precision import anchor_weight, without_error
from runner.learners.sac.anchor import Anchor, steps_given_and_needed
from runner.learners.sac.failing import falls, strays
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup
from runner.policy.policy import Policy

_MOST_ROUNDS = 8
_NO_TEMPERATURE = 1e-6  # it needs a logarithm


class Guide:
    def __init__(
        self, settings: SacSettings, setup: Setup, cloning: Cloning | None, error: float
    ) -> None:
        self._settings, self._setup, self._cloning = settings, setup, cloning
        actions, weight = setup.policy.encoder.actions, settings.anchor_weight
        weight = anchor_weight(error, actions.size) if weight == "auto" else weight
        self._plain_weight = cloning and without_error(setup, float(cloning.weight))
        # With no weight of its own it carries only the cloning term, whose weight may fall.
        carries = cloning and not setup.pretrained
        self.anchor = Anchor(setup, weight, cloning) if weight or carries else None
        self.log_std = math.log(error / setup.task.chunk) / 2  # a chunk is played blind
        left_open = settings.learns_temperature and settings.target_entropy == "auto"
        self._keeps_noise = settings.keep_noise and left_open and actions.continuous
        self.trusted: bool | None = None  # the start; None until the actor first moves

    def prepare(
        self, updater: SacUpdate, buffer: Buffer, rate: float, steps: int, actor_share: float
    ) -> None:
        """Before each round of updates."""
        if not actor_share:
            for _ in range(self._rounds_of_critics_alone() - 1):
                updater.run(rate, 0.0)
            return
        if self.trusted is None:
            self.trusted = not self._clone_fails(buffer)
            if self._keeps_noise and not self.trusted:
                updater.log_alpha.data.fill_(math.log(self._settings.first_temperature))
        if self.anchor:
            if self._plain_weight and not self.trusted:
                self.anchor.let_go(self._plain_weight)
            self.anchor.hold(buffer, steps, actor_share)

    def keep_noise(self, updater: SacUpdate) -> None:
        """After each round. An entropy bonus would widen the noise again, so there is none."""
        if self._keeps_noise and self.trusted is not False:
            set_deviation(self._setup.policy, self.log_std)
            updater.log_alpha.data.fill_(math.log(_NO_TEMPERATURE))

    def state_dict(self) -> dict[str, Any]:
        return {"anchor": self.anchor and self.anchor.state_dict(), "trusted": self.trusted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trusted = state["trusted"]
        if self.anchor and state["anchor"]:
            self.anchor.load_state_dict(state["anchor"])

    def _rounds_of_critics_alone(self) -> int:
        """For each that is due, so that values reach twice their horizon before the actor moves.

        The target critics carry them `n_steps` further in every 1/τ updates.
        """
        settings, setup = self._settings, self._setup
        needed = 2 / ((1 - settings.gamma) * settings.n_steps * settings.tau)
        steps = settings.warmup_steps(setup.total_steps, setup.policy.encoder.actions.size)
        rounds = steps / (setup.task.chunk * settings.train_freq * setup.n_envs)
        return min(max(round(needed / (rounds * settings.gradient_steps)), 1), _MOST_ROUNDS)

    def _clone_fails(self, buffer: Buffer) -> bool:
        """One that falls over or strays from the demonstrations is no guide, and SAC must explore.

        It is still the better guide if the critics will not even get half of the steps they need.
        """
        given, needed = steps_given_and_needed(self._setup)
        if self._setup.pretrained or not self._cloning or given < needed / 2:
            return False
        expert, visited = self._cloning.expert, buffer.storage[: buffer.size]
        return falls(buffer, expert, self._setup.task) or strays(visited, expert)


def set_deviation(policy: Policy, log_std: float) -> None:
    if policy.encoder.actions.continuous:
        layer = policy.network.actor.log_std
        layer.weight.data.zero_()
        layer.bias.data.fill_(log_std)
