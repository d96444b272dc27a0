"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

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
from runner.learners.sac import fine_tuning
from runner.learners.sac.networks import DiscreteCritic
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup
from runner.nn.state import restore
from runner.policy.policy import Policy

_CLONED_LOG_STD = -2.0  # small, to stay near the mean, which is all that cloning trains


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
        sizes = settings.net_arch
        critic = DiscreteCritic(policy.network, sizes["qf"] if isinstance(sizes, dict) else sizes)
        return critic.to(policy.encoder.device).eval()

    def __init__(self, settings: SacSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        self._round_steps = settings.train_freq * setup.n_envs
        self._continuous = self.encoder.actions.continuous
        capacity = _round_up(min(settings.buffer_size, setup.total_steps), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)
        self.average = self.policy.copy()  # of its actor's weights over time

        waits, self._tuning, self._anchor = settings.learning_starts, None, None
        if setup.pretrained:
            self._set_deviation(fine_tuning.LOG_STD)
            self._tuning = fine_tuning.FineTuning(settings, setup, objective)
            waits, self._anchor = min(waits, settings.batch_size), self._tuning.anchor
        self.first_update = _round_up(max(waits, 1), self._round_steps)
        self.sampler = self.build_sampler()
        self.updater = self.build_update()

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
        self._set_deviation(_CLONED_LOG_STD)

    def _set_deviation(self, log_std: float) -> None:
        if self._continuous:
            self.model.actor.log_std.weight.detach().zero_()
            self.model.actor.log_std.bias.detach().fill_(log_std)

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
        samples = super().explore(observations)
        if self._tuning:
            self._tuning.calm(samples, observations, self.actor_share)
        return samples

    @property
    def due(self) -> bool:
        ends_round = self.steps >= self.first_update and self.steps % self._round_steps == 0
        return ends_round or self.objective.offline

    def update(self, rate_factor: float) -> None:
        if self._tuning:
            rate = self.settings.learning_rate * rate_factor
            self._tuning.prepare(self.updater, self.buffer, rate, self.steps, self.actor_share)
        super().update(rate_factor)
        if self.settings.actor_average:
            average, latest = self.average.actor.flat.values, self.policy.actor.flat.values
            average.lerp_(latest, self._weight_in_average())

    def _weight_in_average(self) -> float:
        """The window never exceeds the last tenth of the run, so that short runs do not lag.

        As an anchor's weight falls, the actor's moves become mostly noise, and it grows to a third.
        """
        parts = min(10, 3 / self._anchor.progress(self.steps)) if self._anchor else 10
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
        if self._anchor:
            self._anchor.load_state_dict(state["anchor"])


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
