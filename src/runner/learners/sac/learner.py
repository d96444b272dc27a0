"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from runner.data.buffer import Buffer
from runner.devices.transfer import to_numpy
from runner.envs.spaces import ActionCodec
from runner.envs.task import Observations
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.sac.anchor import Anchor
from runner.learners.sac.networks import actor_network
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sac.update import SacUpdate
from runner.learners.setup import Setup
from runner.learners.update import Update

# New critics need more varied actions than a learner that has the expert's to go by.
_CLONED_LOG_STD, _LOADED_LOG_STD = -2.0, -1.0
_ROUNDS_WHILE_THE_ACTOR_RESTS = 4


class Sac(Learner):
    Settings = SacSettings
    settings: SacSettings
    sb3_class = "sac"
    on_policy = False
    first_layers = (
        "actor.latent_pi.0",
        *(f"{name}.qf{i}.0" for name in ("critic", "critic_target") for i in (0, 1)),
    )

    @staticmethod
    def check_actions(actions: ActionCodec) -> None:
        if not actions.continuous:
            raise InputError(
                f"SAC needs continuous (Box) actions, and this environment's are discrete: "
                f"{actions.space}. Use learner=ppo."
            )

    def __init__(self, settings: SacSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        self._round_steps = settings.train_freq * setup.n_envs
        waits = min(settings.learning_starts, settings.batch_size if setup.pretrained else 2**63)
        self.first_update = _round_up(max(waits, 1), self._round_steps)
        capacity = _round_up(min(settings.buffer_size, setup.total_steps), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)

        arguments = self.sb3_settings() | {"buffer_size": 1}
        self.model = self.io.trained.model(self.encoder.device, **arguments)
        self.model.policy.set_training_mode(False)
        self.actor = self.build_actor(actor_network(self.model.actor, settings, self.io))
        self._actor_average = self.actor.network.flat.values.clone()
        anchors = setup.pretrained and settings.anchor_weight and not objective.cloning
        self._anchor = Anchor(self.encoder, settings.anchor_weight) if anchors else None
        self.sampler = self.build_sampler()
        self.updater = self.build_update()

    def build_sampler(self) -> ReplaySampler:
        target_entropy = float(self.model.target_entropy)
        objective = self.objective
        if self._anchor:
            objective = replace(objective, cloning=self._anchor.cloning)
        parts = self.buffer, self.settings, self.setup, objective, target_entropy
        if not self.path.compiled:
            return ReplaySampler(*parts)
        from runner.learners.sac.compiled_replay import CompiledReplaySampler

        return CompiledReplaySampler(*parts)

    def build_update(self) -> Update:
        parts = self.model, self.settings, self.io, self.actor, self.sampler, self.path.graphed
        if not self.path.compiled:
            return SacUpdate(*parts)
        from runner.learners.sac.compiled_update import CompiledSacUpdate

        return CompiledSacUpdate(*parts)

    def sb3_settings(self) -> dict[str, Any]:
        # SAC.load allocates a replay buffer, which at SB3's default size can take gigabytes.
        return {"buffer_size": min(self.buffer.capacity, 10_000)} | self.settings.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "tau", "ent_coef", "target_entropy"),
                *("learning_starts", "train_freq", "gradient_steps"),
            }
        )

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if self.settings.cuda_graph and not self.path.graphed:
            yield "learner.cuda_graph has no effect: it needs a GPU and a plain MLP."

    def begin_from_a_policy(self) -> None:
        """Cloning trains the mean alone. The deviation starts small, to stay near that mean."""
        self.model.actor.log_std.weight.detach().zero_()
        log_std = _LOADED_LOG_STD if self.setup.pretrained else _CLONED_LOG_STD
        self.model.actor.log_std.bias.detach().fill_(log_std)

    def explore(self, observations: Observations) -> np.ndarray:
        skilled = self.starts_cloned or self.setup.pretrained
        if self.steps < self.settings.learning_starts and not skilled:
            return to_numpy(self.actor.noise.uniform_(-1, 1, generator=self.setup.generator))
        return super().explore(observations)

    @property
    def due(self) -> bool:
        return self.steps >= self.first_update and self.steps % self._round_steps == 0

    def update(self, rate_factor: float) -> None:
        if not self.actor_share:
            for _ in range(_ROUNDS_WHILE_THE_ACTOR_RESTS - 1):
                self.updater.run(self.settings.learning_rate * rate_factor, 0.0)
        elif self._anchor:
            self._anchor.hold(self.actor.network, self.buffer, self.steps / self.setup.total_steps)
        super().update(rate_factor)
        if self.settings.actor_average:
            # The window never exceeds the last tenth of the run, so that short runs do not lag.
            kept = self.settings.actor_average**self.settings.gradient_steps
            weight = max(1 - kept, 10 / (9 + self.rounds))
            self._actor_average.lerp_(self.actor.network.flat.values, weight)

    def final_weights(self) -> dict[str, Tensor]:
        weights = super().final_weights()
        if self.settings.actor_average and self.rounds:
            average = self.actor.network.flat.split(self._actor_average.clone())
            weights |= {f"actor.{name}": tensor for name, tensor in average.items()}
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
