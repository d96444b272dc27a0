"""Proximal policy optimisation (Schulman et al., 2017), with its rollout on the device."""

from typing import Any

import numpy as np
import torch

from runner.data.buffer import Buffer
from runner.data.transitions import Obs
from runner.devices.transfer import to_device, to_numpy
from runner.envs.spaces import Observations
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.ppo.settings import PpoSettings
from runner.learners.ppo.update import PpoUpdate
from runner.learners.setup import Setup
from runner.learners.update import Update


class Ppo(Learner):
    capturable = True
    Settings = PpoSettings
    settings: PpoSettings
    sb3_class = "ppo"
    on_policy = True

    def __init__(self, settings: PpoSettings, setup: Setup, objective: Objective) -> None:
        super().__init__(settings, setup, objective)
        if objective.offline and objective.expert_replay is not None:
            raise InputError("PPO cannot learn from the expert's transitions. Use learner=sac.")
        encoder = self.encoder
        self.first_update = capacity = settings.n_steps * setup.n_envs
        encoder.check_room(capacity, "A rollout", "Lower learner.n_steps or env.n_envs.")
        self.buffer = Buffer(encoder, capacity)
        actions = encoder.actions
        # The buffer has the actions as executed. The update needs them as drawn, before clipping.
        width = len(actions.categories) or actions.size
        self._samples = np.zeros((capacity, width), np.float32)
        self._actions = torch.zeros(capacity, actions.size, device=encoder.device)
        self._drawn_on_device = False
        self.updater = self.build_update()

    def build_update(self) -> Update:
        parts = self.settings, self.setup, self.objective, self.buffer.storage, self._actions
        if not self.path.compiled:
            return PpoUpdate(*parts)
        from runner.learners.ppo.compiled import CompiledPpoUpdate

        return CompiledPpoUpdate(*parts)

    def explore(self, observations: Observations) -> np.ndarray:
        samples = super().explore(observations)
        self._samples[self.buffer.position : self.buffer.position + len(samples)] = samples
        return samples

    def explore_tensors(self, obs: Obs) -> torch.Tensor:
        samples = super().explore_tensors(obs)
        self._load_samples()  # those that a resume brings
        self._drawn_on_device = True
        if self.encoder.actions.continuous:
            self._actions[self.buffer.position : self.buffer.position + len(samples)] = samples
        return samples

    def replace_newest(self, sources: torch.Tensor, on_host: np.ndarray) -> None:
        super().replace_newest(sources, on_host)
        rows = slice(self.buffer.size - len(on_host), self.buffer.size)
        self._samples[rows] = self._samples[rows][on_host]
        self._actions[rows] = self._actions[rows][sources]

    def _load_samples(self) -> None:
        if self.encoder.actions.continuous and not self._drawn_on_device:
            self._actions.copy_(to_device(self._samples, self.encoder.device))

    @property
    def due(self) -> bool:
        return self.buffer.size == self.buffer.capacity

    def update(self, rate_factor: float) -> None:
        self._load_samples()
        if not self.encoder.actions.continuous:
            self._actions.copy_(self.buffer.storage.action)
        super().update(rate_factor)
        self.buffer.clear()

    def state_dict(self) -> dict[str, Any]:
        on_device = self._drawn_on_device and self.encoder.actions.continuous
        samples = self._actions if on_device else self._samples
        return super().state_dict() | {"samples": samples[: self.buffer.size]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._samples[: self.buffer.size] = to_numpy(torch.as_tensor(state["samples"]))
