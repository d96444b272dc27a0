"""Proximal policy optimisation (Schulman et al., 2017), with its rollout on the device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.data.buffer import Buffer
from runner.devices.transfer import to_device, to_numpy
from runner.envs.spaces import Observations
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.ppo.networks import ActorCritic
from runner.learners.ppo.settings import PpoSettings
from runner.learners.ppo.update import PpoUpdate
from runner.learners.setup import Setup
from runner.learners.update import Update


class Ppo(Learner):
    Settings = PpoSettings
    settings: PpoSettings
    sb3_class = "ppo"
    on_policy = True
    first_layers = ("mlp_extractor.policy_net.0", "mlp_extractor.value_net.0")

    def __init__(self, settings: PpoSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        encoder = setup.encoder
        self.first_update = capacity = settings.n_steps * setup.n_envs
        encoder.check_room(capacity, "A rollout", "Lower learner.n_steps or env.n_envs.")
        self.buffer = Buffer(encoder, capacity)
        actions = encoder.actions
        # The buffer has the actions as executed. The update needs them as drawn, before clipping.
        width = len(actions.categories) or actions.size
        self._samples = np.zeros((capacity, width), np.float32)
        self._actions = torch.zeros(capacity, actions.size, device=encoder.device)

        self.model = self.io.trained.model(encoder.device, **self.sb3_settings())
        self.model.policy.set_training_mode(False)
        self.network = ActorCritic(self.model.policy, settings.activation_fn, actions, self.io)
        self.actor = self.build_actor(self.network.actor)
        self.updater = self.build_update()

    def build_update(self) -> Update:
        rollout = self.buffer.storage, self._actions
        parts = self.network, self.settings, self.actor, self.objective, *rollout
        if not self.path.compiled:
            return PpoUpdate(*parts)
        from runner.learners.ppo.compiled_update import CompiledPpoUpdate

        return CompiledPpoUpdate(*parts)

    def sb3_settings(self) -> dict[str, Any]:
        settings = self.settings.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "gae_lambda", "n_steps", "n_epochs"),
                *("clip_range", "ent_coef", "vf_coef", "max_grad_norm"),
            }
        )
        return settings | {"policy_kwargs": {"log_std_init": self.settings.log_std_init}}

    def explore(self, observations: Observations) -> np.ndarray:
        samples = super().explore(observations)
        self._samples[self.buffer.position : self.buffer.position + len(samples)] = samples
        return samples

    @property
    def due(self) -> bool:
        return self.buffer.size == self.buffer.capacity

    def update(self, rate_factor: float) -> None:
        if self.encoder.actions.continuous:
            self._actions.copy_(to_device(self._samples, self.encoder.device))
        else:
            self._actions.copy_(self.buffer.storage.action)
        super().update(rate_factor)
        self.buffer.clear()

    def export(self, weights: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
        """SB3's PPO does not rescale actions, so the scale goes into the last layer."""
        weights = super().export(weights)
        if self.encoder.actions.continuous:
            centre, radius = self._action_scale()
            weights["action_net.weight"].mul_(radius[:, None])
            weights["action_net.bias"].mul_(radius).add_(centre)
            weights["log_std"].add_(radius.log())
        return weights

    def unexport(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        weights = super().unexport(weights)
        if self.encoder.actions.continuous:
            centre, radius = self._action_scale()
            weights["action_net.weight"].div_(radius[:, None])
            weights["action_net.bias"].sub_(centre).div_(radius)
            weights["log_std"].sub_(radius.log())
        return weights

    def _action_scale(self) -> list[Tensor]:
        actions, cpu = self.encoder.actions, torch.device("cpu")
        return [to_device(array, cpu).float() for array in (actions.centre, actions.radius)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"samples": self._samples[: self.buffer.size]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._samples[: self.buffer.size] = to_numpy(torch.as_tensor(state["samples"]))
