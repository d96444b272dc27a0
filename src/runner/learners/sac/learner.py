"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from runner.data.buffer import Buffer
from runner.devices.transfer import to_numpy
from runner.envs.spaces import ActionCodec, Observations
from runner.errors import InputError
from runner.learners.actor import ActorNetwork
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.ppo import Ppo
from runner.learners.ppo.networks import ActorCritic
from runner.learners.sac.anchor import Anchor
from runner.learners.sac.discrete import DiscreteCritic, DiscreteSacUpdate
from runner.learners.sac.networks import Critics, actor_network
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup

# New critics need more varied actions than a learner that has the expert's to go by.
_CLONED_LOG_STD, _LOADED_LOG_STD = -2.0, -1.0
_ROUNDS_WHILE_THE_ACTOR_RESTS = 8
# Of a uniform choice's entropy. The paper's 0.98 would hold the policy near that choice.
_ENTROPY_SHARE = 0.2


class Sac(Learner):
    Settings = SacSettings
    settings: SacSettings
    updater: SacUpdate
    sb3_class = "sac"
    on_policy = False

    @staticmethod
    def check_actions(actions: ActionCodec) -> None:
        if not isinstance(actions.space, spaces.Box | spaces.Discrete):
            raise InputError(
                f"SAC needs Box or Discrete actions, and this environment's are {actions.space}. "
                "Use learner=ppo."
            )

    @classmethod
    def sb3_class_for(cls, actions: ActionCodec) -> str:
        return cls.sb3_class if actions.continuous else "ppo"  # SB3's SAC takes only a Box

    def __init__(self, settings: SacSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        self._round_steps = settings.train_freq * setup.n_envs
        waits = min(settings.learning_starts, settings.batch_size if setup.pretrained else 2**63)
        self.first_update = _round_up(max(waits, 1), self._round_steps)
        capacity = _round_up(min(settings.buffer_size, setup.total_steps), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)

        self._continuous = self.encoder.actions.continuous
        network, *self._critics = self._for_box() if self._continuous else self._for_discrete()
        self.model.policy.set_training_mode(False)
        self.actor = self.build_actor(network)
        self._actor_average = self.actor.network.flat.values.clone()
        fine_tunes = setup.pretrained and not objective.cloning
        self._noiseless_envs = setup.n_envs // 4 if fine_tunes else 0
        self._anchor = None
        if fine_tunes and settings.anchor_weight:
            self._anchor = Anchor(self.actor, settings.anchor_weight, setup.total_steps)
        self.sampler = self.build_sampler()
        self.updater = self.build_update()

    def _for_box(self) -> tuple[ActorNetwork, nn.Module, nn.Module]:
        """Build the model, and give its actor, its critic and their target."""
        arguments = self.sb3_settings() | {"buffer_size": 1}
        self.model = model = self.io.trained.model(self.encoder.device, **arguments)
        critics = (f"{name}.qf{i}.0" for name in ("critic", "critic_target") for i in (0, 1))
        self.first_layers = ("actor.latent_pi.0", *critics)
        return actor_network(model.actor, self.settings, self.io), model.critic, model.critic_target

    def _for_discrete(self) -> tuple[ActorNetwork, nn.Module, nn.Module]:
        """The actor is that of a PPO policy, whose own critic is left untrained."""
        encoder, layers = self.encoder, self.settings.net_arch
        self.model = self.io.trained.model(encoder.device, **self.sb3_settings())
        self.first_layers, policy = Ppo.first_layers, self.model.policy
        critic = DiscreteCritic(policy, layers["qf"] if isinstance(layers, dict) else layers)
        critic.to(encoder.device).eval()
        network = ActorCritic(policy, self.settings.activation_fn, encoder.actions, self.io).actor
        return network, critic, copy.deepcopy(critic)

    def build_sampler(self) -> ReplaySampler:
        target_entropy, size = self.settings.target_entropy, self.encoder.actions.size
        if target_entropy == "auto":
            target_entropy = -float(size) if self._continuous else _ENTROPY_SHARE * math.log(size)
        objective = self.objective
        if self._anchor:
            objective = replace(objective, cloning=self._anchor.cloning)
        parts = self.buffer, self.settings, self.setup, objective, target_entropy
        if not self.path.compiled:
            return ReplaySampler(*parts)
        from runner.learners.sac.compiled_replay import CompiledReplaySampler

        return CompiledReplaySampler(*parts)

    def build_update(self) -> SacUpdate:
        critics, targets = (Critics(module, self.settings, self.io) for module in self._critics)
        parts = self.settings, self.actor, critics, targets, self.sampler, self.path.graphed
        if not self.path.compiled:
            return SacUpdate(*parts) if self._continuous else DiscreteSacUpdate(*parts)
        from runner.learners.sac.compiled_update import CompiledSacUpdate

        return CompiledSacUpdate(*parts)

    def sb3_settings(self) -> dict[str, Any]:
        if not self._continuous:
            return {"gamma": self.settings.gamma, "n_steps": 64}
        # SAC.load allocates a replay buffer, which at SB3's default size can take gigabytes.
        return {"buffer_size": min(self.buffer.capacity, 10_000)} | self.settings.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "tau", "ent_coef", "target_entropy"),
                *("learning_starts", "train_freq", "gradient_steps"),
            }
        )

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if not self._continuous:
            yield "SB3 has no SAC for Discrete actions, so open policy.zip with PPO.load."
        if self.settings.cuda_graph and not self.path.graphed:
            yield "learner.cuda_graph has no effect: it needs a GPU and a plain MLP."

    def begin_from_a_policy(self) -> None:
        """Cloning trains the mean alone. The deviation starts small, to stay near that mean."""
        if not self._continuous:
            return
        self.model.actor.log_std.weight.detach().zero_()
        log_std = _LOADED_LOG_STD if self.setup.pretrained else _CLONED_LOG_STD
        self.model.actor.log_std.bias.detach().fill_(log_std)

    def explore(self, observations: Observations) -> np.ndarray:
        skilled = self.starts_skilled
        # A new actor for Discrete actions gives all of them the same chance.
        if self.steps < self.settings.learning_starts and self._continuous and not skilled:
            return to_numpy(self.actor.noise.uniform_(-1, 1, generator=self.setup.generator))
        actions = super().explore(observations)
        # New critics need varied actions. Later they must also see what the policy does without
        # noise, such as coming to rest.
        if (count := self._noiseless_envs) and self.actor_share == 1:
            actions[:count] = self.actor.act(observations, explore=False)[:count]
        return actions

    @property
    def due(self) -> bool:
        return self.steps >= self.first_update and self.steps % self._round_steps == 0

    def update(self, rate_factor: float) -> None:
        if not self.actor_share:
            for _ in range(_ROUNDS_WHILE_THE_ACTOR_RESTS - 1):
                self.updater.run(self.settings.learning_rate * rate_factor, 0.0)
        elif self._anchor:
            self._anchor.hold(self.buffer, self.steps, self.actor_share)
        super().update(rate_factor)
        if self.settings.actor_average:
            self._actor_average.lerp_(self.actor.network.flat.values, self._weight_in_average())

    def _weight_in_average(self) -> float:
        """The window never exceeds the last tenth of the run, so that short runs do not lag.

        As an anchor settles, the actor's moves become mostly noise, and that grows to a third.
        """
        parts = min(10, 3 / self._anchor.progress(self.steps)) if self._anchor else 10
        kept = self.settings.actor_average**self.settings.gradient_steps
        return max(1 - kept, parts / (parts - 1 + self.rounds))

    def temperature(self) -> Tensor:
        return self.updater.temperature()

    def final_weights(self) -> dict[str, Tensor]:
        values = self.actor.network.flat.values
        current = values.clone()
        if self.settings.actor_average and self.rounds:
            values.copy_(self._actor_average)
        weights = super().final_weights()
        values.copy_(current)
        return weights

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "actor_average": self.actor.network.flat.split(self._actor_average),
            "anchor": self._anchor and self._anchor.state_dict(),
            "expert_reward": self.sampler.expert_reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.actor.network.flat.load(self._actor_average, state["actor_average"])
        if self._anchor:
            self._anchor.load_state_dict(state["anchor"])
        if self.settings.expert_value == "average":  # checkpoints from 0.1 lack this entry
            self.sampler.expert_reward.copy_(state["expert_reward"])


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
