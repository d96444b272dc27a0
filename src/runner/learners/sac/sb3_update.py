"""SB3's own SAC update, fed from our replay buffer."""

from typing import Any

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from runner.data.transitions import Obs
from runner.learners.export.policy_io import PolicyIo
from runner.learners.objective import Objective
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.sb3_update import Sb3Update


class Sb3SacUpdate(Sb3Update):
    """Stands in for the model's replay buffer."""

    _metric_names = ("critic_loss", "actor_loss", "ent_coef")

    def __init__(
        self,
        model: SAC,
        settings: SacSettings,
        sampler: ReplaySampler,
        objective: Objective,
        io: PolicyIo,
    ) -> None:
        optimisers = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        super().__init__(model, [each for each in optimisers if each is not None], objective)
        self._sampler, self._io = sampler, io
        self._model.replay_buffer = self
        self._actor_every, self._index = settings.actor_every, 0  # of the update in its round
        for optimiser in (model.actor.optimizer, model.ent_coef_optimizer):
            if optimiser is not None:
                optimiser.register_step_pre_hook(self._skip_unless_due)

    def _skip_unless_due(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        """An optimiser leaves alone the parameters that have no gradient."""
        if self._index % self._actor_every:
            for parameter in optimiser.param_groups[0]["params"]:
                parameter.grad = None

    def actor_outputs(self, obs: Obs) -> Tensor:
        return torch.cat(self._model.actor.get_action_dist_params(self._io(obs))[:2], dim=1)

    def temperature(self) -> Tensor:
        log_alpha = self._model.log_ent_coef
        return self._model.ent_coef_tensor if log_alpha is None else log_alpha.detach().exp()

    def run(self, rate: float) -> None:
        self._index = -1
        self._train(rate, self._model.gradient_steps, self._model.batch_size)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        self._index += 1
        position = self._index % len(self._sampler.batches)
        if position == 0:
            self._sampler.draw(self.temperature)
        batch = self._sampler.batches[position]
        return ReplayBufferSamples(
            self._io(batch.first.obs),
            batch.first.action,
            self._io(batch.last.next_obs),
            batch.last.terminated[:, None],
            batch.rewards[:, None],
            batch.discounts[:, None],
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"log_alpha": self._model.log_ent_coef}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._model.log_ent_coef is not None:
            self._model.log_ent_coef.detach().copy_(state["log_alpha"])
