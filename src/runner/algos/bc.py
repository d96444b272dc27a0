"""`algo=bc`: behavioural cloning. It never acts, so a step is one gradient step."""

from typing import Any

import torch
from torch import Tensor

from runner.algos.base import Algorithm
from runner.algos.expert import Expert
from runner.config import LearnerConfig
from runner.envs.pool import EnvPool
from runner.learners.adam import Adam
from runner.learners.base import Learner


class Bc(Algorithm):
    def __init__(self, config: LearnerConfig, learner: Learner, expert: Expert) -> None:
        super().__init__(learner)
        self.first_update = 1
        self._rate = config.learning_rate
        self._expert = expert
        self._sampler = expert.buffer.sampler(config.batch_size)
        self._parameters = learner.actor_parameters()
        # Fused Adam needs dense tensors, and the actor's may be strided views.
        self._masters = [
            p.detach().clone(memory_format=torch.contiguous_format) for p in self._parameters
        ]
        self._adam = Adam(self._masters, self._rate)
        self._loss: dict[str, Tensor] = {}

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        self.learner.model.policy.set_training_mode(True)
        loss, gradients = self.learner.cloning_gradients(self._sampler.draw())
        self.learner.model.policy.set_training_mode(False)
        self._adam.set_rate(self._rate * rate_factor)
        self._adam.step([gradient.contiguous() for gradient in gradients])
        for parameter, master in zip(self._parameters, self._masters, strict=True):
            parameter.detach().copy_(master)
        self._loss = {"train/bc_loss": loss}
        self.learner.steps += 1

    def metrics(self) -> dict[str, Tensor]:
        return self._loss

    def constants(self) -> dict[str, Any]:
        return {"demonstrations": self._expert.buffer.storage.tensors}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._adam.load_state_dict(state["adam"])
        for parameter, master in zip(self._parameters, self._masters, strict=True):
            master.copy_(parameter.detach())
