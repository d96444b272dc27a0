"""Soft actor-critic (Haarnoja et al., 2018), with its replay buffer on the device."""

from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import Tensor, nn

from runner.data.buffer import Buffer
from runner.data.transitions import Obs, Transitions
from runner.envs.spaces import ActionCodec
from runner.errors import InputError
from runner.learners.base import Learner, Setup
from runner.learners.objective import Objective
from runner.learners.sac.fast_update import SQUASH_EPSILON, FastSacUpdate
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.sb3_update import Sb3SacUpdate
from runner.learners.sac.settings import SacSettings
from runner.learners.update import Update
from runner.nn.adam import copy_all
from runner.nn.distributions import HALF_LOG_2PI

# An action on a bound has no finite pre-image under tanh, and experts often act on the bounds.
_INSIDE_BOUNDS = 0.999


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
        self.first_update = _round_up(max(settings.learning_starts, 1), self._round_steps)
        capacity = _round_up(min(settings.buffer_size, setup.total_steps), setup.n_envs)
        self.encoder.check_room(capacity, "A replay buffer", "Lower learner.buffer_size.")
        self.buffer = Buffer(self.encoder, capacity)

        arguments = self.sb3_settings() | {"buffer_size": 1}
        self.model = self.io.trained.model(self.encoder.device, **arguments)
        self.model.policy.set_training_mode(False)
        target_entropy = float(self.model.target_entropy)
        self.sampler = ReplaySampler(self.buffer, settings, setup, objective, target_entropy)
        self.updater = self.build_update()
        self._actor_now = [parameter.detach() for parameter in self.actor_parameters()]
        self._actor_average = [tensor.clone() for tensor in self._actor_now]

    def build_update(self) -> Update:
        parts = self.model, self.settings, self.sampler, self.objective
        if self.path.name == "sb3":
            return Sb3SacUpdate(*parts, self.io)
        return FastSacUpdate(*parts, self.setup.generator, self.path.graphed)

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
            yield "learner.cuda_graph has no effect: it needs a GPU and the fast update."

    def actor_parameters(self) -> list[nn.Parameter]:
        return list(self.model.actor.parameters())

    def _gaussian(self, obs: Obs) -> tuple[Tensor, Tensor]:
        mean, log_std, _ = self.model.actor.get_action_dist_params(self.io(obs))
        return mean, log_std

    def explore(self, obs: Obs) -> Tensor:
        noise = obs.vector.new_empty(len(obs.vector), self.encoder.actions.size)
        if self.steps < self.settings.learning_starts:
            return noise.uniform_(-1, 1, generator=self.setup.generator)
        mean, log_std = self.updater.actor_outputs(obs).chunk(2, dim=1)
        std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX).exp()
        return torch.addcmul(mean, std, noise.normal_(generator=self.setup.generator)).tanh_()

    @property
    def due(self) -> bool:
        return self.steps >= self.first_update and self.steps % self._round_steps == 0

    def update(self, rate_factor: float) -> None:
        super().update(rate_factor)
        if self.settings.actor_average:
            # The window never exceeds the last tenth of the run, so that short runs do not lag.
            kept = self.settings.actor_average**self.settings.gradient_steps
            weight = max(1 - kept, 10 / (9 + self.rounds))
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
        if self.settings.actor_average and self.rounds:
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
        if self.settings.expert_value == "average":  # checkpoints from 0.1 lack this entry
            self.sampler.expert_reward.copy_(state["expert_reward"])


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
