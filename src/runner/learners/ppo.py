"""Proximal policy optimisation (Schulman et al., 2017), with its rollout on the device."""

from typing import Any

import torch
from torch import Tensor, nn

from runner.config import PpoConfig
from runner.devices.transfer import to_device
from runner.learners.base import Learner
from runner.learners.buffer import Buffer
from runner.learners.distributions import Bernoulli, Categorical, Distribution, Gaussian
from runner.learners.encoder import Encoder
from runner.learners.ppo_update import FastPpoUpdate, Rollout
from runner.learners.sb3_update import Sb3PpoUpdate
from runner.learners.transitions import Obs, Transitions


class Ppo(Learner):
    on_policy = True

    def __init__(self, config: PpoConfig, encoder: Encoder, n_envs: int, total_steps: int) -> None:
        super().__init__(config, encoder)
        self._config, self._n_envs = config, n_envs
        self.first_update = capacity = config.n_steps * n_envs
        encoder.check_room(capacity, "A rollout", "Lower learner.n_steps or env.n_envs.")
        self.buffer = Buffer(encoder, capacity)
        actions = encoder.actions
        # The buffer has the actions as executed. The update needs them as drawn, before clipping.
        width = len(actions.categories) or actions.size
        self._samples = torch.zeros(capacity, width, device=encoder.device)

        self.model = self.io.trained.model(encoder.device, **self.sb3_settings())
        self.model.policy.set_training_mode(False)
        self.first_layers = ["mlp_extractor.policy_net.0", "mlp_extractor.value_net.0"]
        self.distribution: Distribution
        if actions.continuous:
            self.distribution = Gaussian(self.model.policy)
        else:
            self.distribution = (
                Categorical(actions.categories) if actions.categories else Bernoulli()
            )
        if self.fast:
            self.updater = FastPpoUpdate(self.model, config, self.distribution, self.objective)
        else:
            self.updater = Sb3PpoUpdate(self.model, self.objective, self.io)

    def sb3_settings(self) -> dict[str, Any]:
        settings = self._config.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "gae_lambda", "n_steps", "n_epochs"),
                *("clip_range", "ent_coef", "vf_coef", "max_grad_norm"),
            }
        )
        return settings | {"policy_kwargs": {"log_std_init": self._config.log_std_init}}

    def actor_parameters(self) -> list[nn.Parameter]:
        parameters = self.model.policy.named_parameters()
        return [parameter for name, parameter in parameters if "value_net" not in name]

    def _outputs(self, obs: Obs) -> Tensor:
        """(A, N) means or logits."""
        policy = self.model.policy
        features = policy.extract_features(self.io(obs))
        return policy.action_net(policy.mlp_extractor.forward_actor(features)).T

    def _values(self, obs: Obs) -> Tensor:
        return self.model.policy.predict_values(self.io(obs))[:, 0]

    def _explore(self, obs: Obs) -> Tensor:
        outputs = self.updater.outputs(obs.vector) if self.fast else self._outputs(obs)
        samples = self.distribution.sample(outputs).T
        self._samples[self.buffer.position : self.buffer.position + len(samples)] = samples
        return samples

    @property
    def due(self) -> bool:
        return self.buffer.size == self.buffer.capacity

    def _update(self, rate_factor: float) -> None:
        self.updater.run(self.rollout(), self._config.learning_rate * rate_factor)
        self.buffer.clear()

    @torch.no_grad()
    def rollout(self) -> Rollout:
        """The full buffer with its advantages, under the objective's reward as it is now."""
        stored, config = self.buffer.storage, self._config
        chunks = stored.chunks()
        rewards = torch.cat([self.objective.reward(chunk) for chunk in chunks])
        values = torch.cat([self._values(chunk.obs) for chunk in chunks])
        next_values = torch.cat([self._values(chunk.next_obs) for chunk in chunks])
        outputs = torch.cat([self._outputs(chunk.obs) for chunk in chunks], dim=1)
        actions = self._samples if self.encoder.actions.continuous else stored.action

        # δ = r + γ V(s') − V(s), where a time limit bootstraps and only termination does not.
        future = config.gamma * next_values * (1 - stored.terminated)
        advantages = config.reward_scale * rewards + future - values
        # A(t) = δ(t) + γλ A(t + 1), within an episode.
        carry = (config.gamma * config.gae_lambda * (1 - stored.ended)).split(self._n_envs)
        by_time = advantages.split(self._n_envs)
        for time in reversed(range(config.n_steps - 1)):
            by_time[time].addcmul_(carry[time], by_time[time + 1])
        log_probs = self.distribution.log_prob(outputs, actions.T)
        return Rollout(
            stored, self._samples, actions, log_probs, values, advantages, advantages + values
        )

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
