"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from runner.data.buffer import Buffer
from runner.devices.transfer import to_numpy
from runner.envs.pool import EnvPool
from runner.envs.spaces import ActionCodec, Observations
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.precision import anchor_weight, starting_error
from runner.learners.sac.anchor import Anchor
from runner.learners.sac.networks import DiscreteCritic
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup
from runner.nn.state import restore
from runner.policy.policy import Policy

_CLONED_LOG_STD = -2.0  # small, to stay near the mean, which is all that cloning trains
_MOST_ROUNDS = 8
_NO_TEMPERATURE = 1e-6  # it has a logarithm


class Sac(Learner):
    capturable = True
    Settings = SacSettings
    settings: SacSettings
    updater: SacUpdate
    sb3_class = "sac"
    on_policy = False

    @classmethod
    def sb3_class_for(cls, actions: ActionCodec) -> str:
        """SB3's SAC takes only a Box. For the rest, the actor is that of a PPO policy."""
        if not isinstance(actions.space, spaces.Box | spaces.Discrete):
            raise InputError(
                f"SAC needs Box or Discrete actions, and this environment's are {actions.space}. "
                "Use learner=ppo."
            )
        return cls.sb3_class if actions.continuous else "ppo"

    @staticmethod
    def build_critic(settings: SacSettings, policy: Policy) -> nn.Module | None:
        if policy.encoder.actions.continuous:
            return None
        critic = DiscreteCritic(policy.network, settings.layers("qf"))
        return critic.to(policy.encoder.device).eval()

    def __init__(self, settings: SacSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        self._round_steps = settings.train_freq * setup.n_envs
        self._continuous = self.encoder.actions.continuous
        capacity = _round_up(min(settings.buffer_size, setup.total_steps), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)
        self.average = self.policy.copy()  # of its actor's weights over time

        waits, self._anchor, self._log_std = settings.learning_starts, None, _CLONED_LOG_STD
        if self.is_guided:
            error, weight = starting_error(setup) or 1, settings.anchor_weight
            weight = anchor_weight(error, self.encoder.actions.size) if weight == "auto" else weight
            self._anchor = Anchor(setup, weight, objective.cloning) if weight else None
            self._log_std = math.log(error) / 2
        # An entropy bonus would widen the noise again, so there is none unless the user sets one.
        free = settings.learns_temperature and settings.target_entropy == "auto"
        self._keeps_noise = self.is_guided and self._continuous and settings.keep_noise and free
        if self._keeps_noise:
            self.settings = settings.model_copy(update={"ent_coef": _NO_TEMPERATURE})
        if setup.pretrained:
            self._set_deviation()
            waits = min(waits, settings.batch_size)
        self.first_update = _round_up(max(waits, 1), self._round_steps)
        self.sampler = self.build_sampler()
        self.updater = self.build_update()

    @property
    def is_guided(self) -> bool:
        return self.starts_skilled and starting_error(self.setup) is not None

    def build_sampler(self) -> ReplaySampler:
        cloning = self._anchor.cloning if self._anchor else self.objective.cloning
        parts = self.buffer, self.settings, self.setup, replace(self.objective, cloning=cloning)
        if not self.path.compiled:
            return ReplaySampler(*parts)
        from runner.learners.sac.compiled import CompiledReplaySampler

        return CompiledReplaySampler(*parts)

    def build_update(self) -> SacUpdate:
        if not self.path.compiled:
            return SacUpdate(self.settings, self.setup, self.sampler)
        from runner.learners.sac.compiled import CompiledSacUpdate

        return CompiledSacUpdate(self.settings, self.setup, self.sampler)

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if not self._continuous:
            yield "SB3 has no SAC for Discrete actions, so open policy.zip with PPO.load."

    def clone_start(self, each_step: Callable[[], None]) -> None:
        super().clone_start(each_step)
        self._set_deviation()

    def _set_deviation(self) -> None:
        if self._continuous:
            self.model.actor.log_std.weight.data.zero_()
            self.model.actor.log_std.bias.data.fill_(self._log_std)

    def collect(self, envs: EnvPool) -> None:
        if self.objective.offline:  # it never acts, and counts the updates that follow
            self.steps += self.settings.gradient_steps
        else:
            super().collect(envs)

    def explore(self, observations: Observations) -> np.ndarray:
        # A new actor for Discrete actions gives all of them the same chance.
        at_random = self._continuous and not self.starts_skilled
        if at_random and self.steps < self.settings.learning_starts:
            return to_numpy(self.noise.uniform_(-1, 1, generator=self.setup.generator))
        return super().explore(observations)

    @property
    def due(self) -> bool:
        ends_round = self.steps >= self.first_update and self.steps % self._round_steps == 0
        return ends_round or self.objective.offline

    def update(self, rate_factor: float) -> None:
        if not (share := self.actor_share):
            for _ in range(self._rounds_of_critics_alone() - 1):
                self.updater.run(self.settings.learning_rate * rate_factor, 0.0)
        elif self._anchor:
            self._anchor.hold(self.buffer, self.total, share)
        super().update(rate_factor)
        if self._keeps_noise:
            self._set_deviation()
        if self.settings.actor_average:
            average, latest = self.average.actor.flat.values, self.policy.actor.flat.values
            average.lerp_(latest, self._weight_in_average())

    def _rounds_of_critics_alone(self) -> int:
        """For each that is due, so that values reach twice their horizon before the actor moves.

        The target critics carry them `n_steps` further in every 1/τ updates.
        """
        settings, size = self.settings, self.encoder.actions.size
        needed = 2 / ((1 - settings.gamma) * settings.n_steps * settings.tau)
        steps = settings.warmup_steps(self.setup.total_steps, size) / self.setup.task.chunk
        due = steps / self._round_steps * settings.gradient_steps
        return min(max(round(needed / due), 1), _MOST_ROUNDS)

    def _weight_in_average(self) -> float:
        """The window never exceeds the last tenth of the run, so that short runs do not lag.

        As an anchor's weight falls, the actor's moves become mostly noise, and it grows to a third.
        """
        parts = (
            min(10, 3 / self._anchor.progress(self.total))
            if self._anchor and self.setup.pretrained
            else 10
        )
        kept = self.settings.actor_average**self.settings.gradient_steps
        return max(1 - kept, parts / (parts - 1 + self.rounds))

    def temperature(self) -> Tensor:
        return self.updater.temperature()

    def snapshot(self) -> Policy:
        if not (self.settings.actor_average and self.rounds):
            return super().snapshot()
        self.average.follow(self.policy)
        return self.average.copy()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "actor_average": self.average.actor.flat.state_dict(),
            "anchor": self._anchor and self._anchor.state_dict(),
            "expert_reward": self.sampler.expert_reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        restore(self.average.actor.flat.state_dict(), state["actor_average"])
        self.sampler.expert_reward.copy_(state["expert_reward"])
        if self._anchor and state["anchor"]:
            self._anchor.load_state_dict(state["anchor"])


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
