"""Proximal policy optimisation (Schulman et al., 2017), with its rollout on the device."""

from typing import Any

import torch
from torch import Tensor, nn

from runner.data.buffer import Buffer
from runner.data.transitions import Obs, Transitions
from runner.devices.transfer import to_device
from runner.learners.base import Learner, Setup
from runner.learners.objective import Objective
from runner.learners.ppo.fast_update import FastPpoUpdate
from runner.learners.ppo.rollout import Rollout, gae
from runner.learners.ppo.sb3_update import Sb3PpoUpdate, actor_outputs
from runner.learners.ppo.settings import PpoSettings
from runner.learners.update import Update
from runner.nn.distributions import Bernoulli, Categorical, Distribution, Gaussian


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
        self._samples = torch.zeros(capacity, width, device=encoder.device)

        self.model = self.io.trained.model(encoder.device, **self.sb3_settings())
        self.model.policy.set_training_mode(False)
        self.distribution: Distribution = Bernoulli()
        if actions.continuous:
            self.distribution = Gaussian(self.model.policy)
        elif actions.categories:
            self.distribution = Categorical(actions.categories)
        self.updater = self.build_update()

    def build_update(self) -> Update:
        parts = self.model, self.rollout, self.objective, self.setup.generator
        if self.path.name == "sb3":
            return Sb3PpoUpdate(*parts, self.io)
        return FastPpoUpdate(*parts, self.settings, self.distribution)

    def sb3_settings(self) -> dict[str, Any]:
        settings = self.settings.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "gae_lambda", "n_steps", "n_epochs"),
                *("clip_range", "ent_coef", "vf_coef", "max_grad_norm"),
            }
        )
        return settings | {"policy_kwargs": {"log_std_init": self.settings.log_std_init}}

    def actor_parameters(self) -> list[nn.Parameter]:
        parameters = self.model.policy.named_parameters()
        return [parameter for name, parameter in parameters if "value_net" not in name]

    def _outputs(self, obs: Obs) -> Tensor:
        """(A, N) means or logits."""
        return actor_outputs(self.model.policy, self.io(obs)).T

    def _values(self, obs: Obs) -> Tensor:
        return self.model.policy.predict_values(self.io(obs))[:, 0]

    def explore(self, obs: Obs) -> Tensor:
        outputs = self.updater.actor_outputs(obs).T
        samples = self.distribution.sample(outputs, self.setup.generator).T
        self._samples[self.buffer.position : self.buffer.position + len(samples)] = samples
        return samples

    @property
    def due(self) -> bool:
        return self.buffer.size == self.buffer.capacity

    def update(self, rate_factor: float) -> None:
        super().update(rate_factor)
        self.buffer.clear()

    @torch.no_grad()
    def rollout(self) -> Rollout:
        """The full buffer with its advantages, under the objective's reward as it is now."""
        stored, settings = self.buffer.storage, self.settings
        chunks = stored.chunks()
        rewards = torch.cat([self.objective.rewards(chunk) for chunk in chunks])
        values = torch.cat([self._values(chunk.obs) for chunk in chunks])
        next_values = torch.cat([self._values(chunk.next_obs) for chunk in chunks])
        outputs = torch.cat([self._outputs(chunk.obs) for chunk in chunks], dim=1)
        actions = self._samples if self.encoder.actions.continuous else stored.action

        rewards = settings.reward_scale * rewards
        discounts = settings.gamma, settings.gae_lambda
        advantages = gae(stored, rewards, values, next_values, *discounts, self.setup.n_envs)
        log_probs = self.distribution.log_prob(outputs, actions.T)
        returns = advantages + values
        return Rollout(stored, self._samples, actions, log_probs, values, advantages, returns)

    def log_prob(self, batch: Transitions) -> Tensor:
        return self.distribution.log_prob(self._outputs(batch.obs), batch.action.T)

    def cloning_loss(self, batch: Transitions) -> Tensor:
        return self.distribution.cloning_loss(self._outputs(batch.obs), batch.action.T)

    def export(self) -> dict[str, Tensor]:
        """SB3's PPO does not rescale actions, so the scale goes into the last layer."""
        weights, actions = super().export(), self.encoder.actions
        if actions.continuous:
            centre, radius = (
                to_device(array, torch.device("cpu")).float()
                for array in (actions.centre, actions.radius)
            )
            weights["action_net.weight"].mul_(radius[:, None])
            weights["action_net.bias"].mul_(radius).add_(centre)
            weights["log_std"].add_(radius.log())
        return weights

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"samples": self._samples[: self.buffer.size]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._samples[: self.buffer.size].copy_(state["samples"])
