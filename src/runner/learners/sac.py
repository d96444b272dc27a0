"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

import logging
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from runner.config import SacConfig
from runner.envs.spaces import ActionCodec
from runner.errors import InputError
from runner.learners.adam import copy_all
from runner.learners.base import Learner
from runner.learners.buffer import Buffer
from runner.learners.distributions import HALF_LOG_2PI
from runner.learners.encoder import Encoder
from runner.learners.replay import ReplaySampler
from runner.learners.sac_update import SQUASH_EPSILON, FastSacUpdate
from runner.learners.sb3_update import Sb3SacUpdate
from runner.learners.transitions import Obs, Transitions

log = logging.getLogger(__name__)

# An action on a bound has no finite pre-image under tanh, and experts often act on the bounds.
_INSIDE_BOUNDS = 0.999


class Sac(Learner):
    on_policy = False

    @staticmethod
    def check_actions(actions: ActionCodec) -> None:
        if not actions.continuous:
            raise InputError(
                f"SAC needs continuous (Box) actions, and this environment's are discrete: "
                f"{actions.space}. Use learner=ppo."
            )

    def __init__(self, config: SacConfig, encoder: Encoder, n_envs: int, total_steps: int) -> None:
        super().__init__(config, encoder)
        self._config = config
        self._round_steps = config.train_freq * n_envs
        self.first_update = _round_up(max(config.learning_starts, 1), self._round_steps)
        capacity = _round_up(min(config.buffer_size, total_steps), n_envs)
        encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(encoder, capacity)

        self.model = self.io.trained.model(encoder.device, **self.sb3_settings(), buffer_size=1)
        self.model.policy.set_training_mode(False)
        critics = [f"{name}.qf{i}.0" for name in ("critic", "critic_target") for i in (0, 1)]
        self.first_layers = ["actor.latent_pi.0", *critics]
        self.sampler = sampler = ReplaySampler(self.buffer, config, n_envs, self.objective)
        if self.fast:
            self.graphed = config.cuda_graph and encoder.device.type == "cuda"
            self.updater = FastSacUpdate(self.model, config, sampler, self.objective, self.graphed)
        else:
            self.updater = Sb3SacUpdate(
                self.model, sampler, self.objective, self.io, config.actor_every
            )
        self._actor_now = [parameter.detach() for parameter in self.actor_parameters()]
        self._actor_average = [tensor.clone() for tensor in self._actor_now]

    def sb3_settings(self) -> dict[str, Any]:
        return self._config.model_dump(
            include={
                *("learning_rate", "batch_size", "gamma", "tau", "ent_coef", "target_entropy"),
                *("learning_starts", "train_freq", "gradient_steps"),
            }
        )

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if self._config.cuda_graph and not self.graphed:
            yield "learner.cuda_graph has no effect: it needs a GPU and the fast update."

    def replay_also(self, transitions: Transitions) -> None:
        """The critics learn what the expert's actions are worth before the actor finds them."""
        if count := round(self._config.expert_share * self._config.batch_size):
            if len(transitions):
                averaged = self._config.expert_value == "average"
                self.sampler.mix_in(transitions, count, self._entropy_bonus if averaged else None)
            else:
                log.info("learner.expert_share is unused: it needs actions and next observations.")

    def _entropy_bonus(self) -> Tensor:
        """What SAC adds to a step's reward, once the policy has its target entropy."""
        return self.updater.temperature() * float(self.model.target_entropy)

    def actor_parameters(self) -> list[nn.Parameter]:
        return list(self.model.actor.parameters())

    def _gaussian(self, obs: Obs) -> tuple[Tensor, Tensor]:
        mean, log_std, _ = self.model.actor.get_action_dist_params(self.io(obs))
        return mean, log_std

    def _explore(self, obs: Obs) -> Tensor:
        noise = obs.vector.new_empty(len(obs.vector), self.encoder.actions.size)
        if self.steps < self._config.learning_starts:
            return noise.uniform_(-1, 1)
        mean, log_std = self.updater.gaussian(obs.vector) if self.fast else self._gaussian(obs)
        return torch.addcmul(mean, log_std.exp(), noise.normal_()).tanh_()

    @property
    def due(self) -> bool:
        return self.steps >= self.first_update and self.steps % self._round_steps == 0

    def _update(self, rate_factor: float) -> None:
        self.updater.run(self._config.learning_rate * rate_factor)
        if self._config.actor_average:
            # The window never exceeds the last tenth of the run, so that short runs do not lag.
            kept = self._config.actor_average**self._config.gradient_steps
            weight = max(1 - kept, 10 / (10 + self.rounds))
            torch._foreach_lerp_(self._actor_average, self._actor_now, weight)

    def log_prob(self, batch: Transitions) -> Tensor:
        """log N(atanh a; μ, σ) − Σ log(1 − a²)"""
        mean, log_std = self._gaussian(batch.obs)
        action = batch.action.clamp(-_INSIDE_BOUNDS, _INSIDE_BOUNDS)
        z = (action.atanh() - mean) / log_std.exp()
        squash = (1 - action.square() + SQUASH_EPSILON).log()
        return -(0.5 * z.square() + log_std + HALF_LOG_2PI + squash).sum(1)

    def cloning_loss(self, batch: Transitions) -> Tensor:
        return nn.functional.mse_loss(self._gaussian(batch.obs)[0].tanh(), batch.action)

    def _final_weights(self) -> dict[str, Tensor]:
        weights = super()._final_weights()
        if self._config.actor_average and self.rounds:
            names = [f"actor.{name}" for name, _ in self.model.actor.named_parameters()]
            weights.update(zip(names, self._actor_average, strict=True))
        return weights

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "actor_average": self._actor_average,
            "expert_reward": self.sampler.expert_reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        copy_all(self._actor_average, state["actor_average"])
        if self._config.expert_value == "average":  # checkpoints from 0.1 lack this entry
            self.sampler.expert_reward.copy_(state["expert_reward"])


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
