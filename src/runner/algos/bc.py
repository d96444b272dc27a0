"""`algo=bc`: behavioural cloning. It never acts, so a step is one gradient step."""

from typing import Any

import torch

from runner.algos.base import Algorithm
from runner.envs.pool import EnvPool
from runner.learners.objective import Objective
from runner.nn.adam import Adam, copy_all


class Bc(Algorithm):
    step_unit = "gradient"

    def objective(self) -> Objective:
        return Objective()

    def build(self) -> None:
        settings = self.learner.settings
        self._sampler = self.expert.buffer.sampler(settings.batch_size, self.generator)
        self._parameters = self.learner.actor_parameters()
        self._weights = [parameter.detach() for parameter in self._parameters]
        # Fused Adam needs dense tensors, and the actor's may be strided views.
        self._dense = [w.clone(memory_format=torch.contiguous_format) for w in self._weights]
        self.adam = Adam(self._dense, settings.learning_rate)

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        learner = self.learner
        learner.model.policy.set_training_mode(True)
        with torch.enable_grad():
            loss = learner.cloning_loss(self._sampler.draw())
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        learner.model.policy.set_training_mode(False)
        self.adam.set_rate(learner.settings.learning_rate * rate_factor)
        self.adam.step([gradient.contiguous() for gradient in gradients])
        copy_all(self._weights, self._dense)
        self._losses = {"train/bc_loss": loss.detach()}
        learner.steps += 1

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        copy_all(self._dense, self._weights)
