"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from runner.data.buffer import Buffer
from runner.data.transitions import Obs
from runner.devices.transfer import to_numpy
from runner.envs.pool import EnvPool
from runner.envs.spaces import ActionCodec, Observations
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.precision import starting_error
from runner.learners.sac.guide import Guide, set_deviation
from runner.learners.sac.networks import DiscreteCritic
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup
from runner.nn.state import restore
from runner.policy.policy import Policy

_CLONED_LOG_STD = -2.0  # small, to stay near the mean, which is all that cloning trains


class Sac(Learner):
    capturable = takes_residuals = True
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
        capacity = _round_up(min(settings.buffer_size, setup.most_rows), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)
        self.average = self.policy.copy()  # of its actor's weights over time

        waits, self.guide, self._log_std = settings.learning_starts, None, _CLONED_LOG_STD
        if self.starts_skilled and not objective.offline and (error := starting_error(setup)):
            self.guide = Guide(settings, setup, objective.cloning, error)
            self._log_std = self.guide.log_std
        if setup.pretrained:
            set_deviation(self.policy, self._log_std)
            waits = min(waits, settings.batch_size)
        self.first_update = _round_up(max(waits, 1), self._round_steps)
        self.sampler = self.build_sampler()
        self.updater = self.build_update()
        if self.guide:
            self.guide.keep_noise(self.updater)

    @property
    def is_guided(self) -> bool:
        return self.setup.pretrained or self.guide is not None

    def build_sampler(self) -> ReplaySampler:
        anchor = self.guide and self.guide.anchor
        cloning = anchor.cloning if anchor else self.objective.cloning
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
        set_deviation(self.policy, self._log_std)
        self.updater.take_encoder()
        self.average.actor.flat.values.copy_(self.policy.actor.flat.values)

    def collect(self, envs: EnvPool) -> None:
        if self.objective.offline:  # it never acts, and counts the updates that follow
            self.steps += self.settings.gradient_steps
        else:
            super().collect(envs)

    def explore(self, observations: Observations) -> np.ndarray:
        if self._acts_at_random:
            return to_numpy(self.noise.uniform_(-1, 1, generator=self.setup.generator))
        return super().explore(observations)

    def explore_tensors(self, obs: Obs) -> Tensor:
        if self._acts_at_random:
            return self.noise.uniform_(-1, 1, generator=self.setup.generator)
        return super().explore_tensors(obs)

    @property
    def _acts_at_random(self) -> bool:
        """A new actor for Discrete actions gives all of them the same chance anyway."""
        may = self._continuous and not (self.starts_skilled or self.setup.robot)
        return may and self.steps < self.settings.learning_starts

    @property
    def due(self) -> bool:
        ends_round = self.steps >= self.first_update and self.steps % self._round_steps == 0
        return ends_round or self.objective.offline

    def update(self, rate_factor: float) -> None:
        if self.guide:
            rate = self.settings.learning_rate * rate_factor
            self.guide.prepare(self.updater, self.buffer, rate, self.total, self.actor_share)
        super().update(rate_factor)
        if self.guide:
            self.guide.keep_noise(self.updater)
        if self.settings.actor_average:
            average, latest = self.average.actor.flat.values, self.policy.actor.flat.values
            average.lerp_(latest, self._weight_in_average())

    def _weight_in_average(self) -> float:
        """The window never exceeds the last tenth of the run, so that short runs do not lag.

        As the anchor of init_from fades, the moves become mostly noise, and it grows to a third.
        """
        anchor = self.guide.anchor if self.guide and self.setup.pretrained else None
        parts = min(10, 3 / anchor.progress(self.total)) if anchor else 10
        kept = self.settings.actor_average**self.settings.gradient_steps
        return max(1 - kept, parts / (parts - 1 + self.rounds))

    def temperature(self) -> Tensor:
        return self.updater.temperature()

    @property
    def kept(self) -> Policy:
        return self.average if self.settings.actor_average else self.policy

    def current(self) -> Policy:
        if not (self.settings.actor_average and self.rounds):
            return self.policy
        self.average.follow(self.policy)
        return self.average

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "actor_average": self.average.actor.flat.state_dict(),
            **(self.guide.state_dict() if self.guide else {}),
            "expert_reward": self.sampler.expert_reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        restore(self.average.actor.flat.state_dict(), state["actor_average"])
        self.average.follow(self.policy)
        self.sampler.expert_reward.copy_(state["expert_reward"])
        if self.guide:
            self.guide.load_state_dict(state)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
