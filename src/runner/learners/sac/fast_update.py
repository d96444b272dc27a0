"""SB3's SAC update for MLPs, with the gradients written out. Columns are samples."""

from typing import Any

import torch
from stable_baselines3 import SAC
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import Tensor

from runner.data.transitions import Obs
from runner.devices.graphs import Graphed
from runner.learners.objective import Objective
from runner.learners.sac.replay import Batch, ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.nn.adam import Adam, copy_all
from runner.nn.distributions import HALF_LOG_2PI
from runner.nn.mlp import FlatParameters, Workspace, layers_of

SQUASH_EPSILON = 1e-6  # as in SB3's squashed Gaussian


class FastSacUpdate:
    def __init__(
        self,
        model: SAC,
        settings: SacSettings,
        sampler: ReplaySampler,
        objective: Objective,
        generator: torch.Generator,
        graph: bool,
    ) -> None:
        self._generator = generator
        self._settings, self._sampler, self._objective = settings, sampler, objective
        self._target_entropy = float(model.target_entropy)
        self._learns_temperature = model.log_ent_coef is not None
        self._run = Graphed(self._round, model.device) if graph else self._round

        actor: Any = model.actor
        actor_layers = [*layers_of(actor.latent_pi), [actor.mu, actor.log_std]]
        learned = model.log_ent_coef
        log_alpha = model.ent_coef_tensor.log() if learned is None else learned
        # The temperature trains when the actor does and at its rate, so one optimiser serves both.
        self.actor = FlatParameters([actor_layers], settings.activation_fn, extra=log_alpha.view(1))
        self.log_alpha, self._d_log_alpha = self.actor.extra.detach(), self.actor.gradient[-1:]
        self._parameters = list(actor.parameters())
        self.critics, self.targets = (
            FlatParameters([layers_of(q) for q in critic.q_networks], settings.activation_fn)
            for critic in (model.critic, model.critic_target)
        )
        self._actor_adam = Adam([self.actor.values], settings.learning_rate)
        self._critic_adam = Adam([self.critics.values], settings.learning_rate)
        self._acting: Workspace | None = None  # for as many observations as there are environments
        self._make_tensors(settings.batch_size, sampler.batches[0].first.obs_size)

    def _make_tensors(self, size: int, obs_size: int) -> None:
        def twins(parameters: FlatParameters) -> tuple[Workspace, Workspace]:
            first = Workspace(parameters.mlps[0], size)
            return first, Workspace(parameters.mlps[1], size, reads=first)

        # One actor pass serves both observations: s in the first B columns, s' in the rest.
        self._pi = Workspace(self.actor.mlps[0], 2 * size, backward_columns=size)
        self._q_data, self._q_pi = twins(self.critics), twins(self.critics)
        self._q_next = twins(self.targets)
        self._mean, self._raw_log_std = self._pi.output.chunk(2)
        self._d_mean, self._d_log_std = self._pi.output_gradient.chunk(2)
        self._d_action_weights = [q.transposed[0][obs_size:] for q in self._q_pi]

        new = self.actor.values.new_zeros
        self.noise, self._log_std, self._spread, self._action, self._slope, self._padded_slope = (
            new(self._mean.shape) for _ in range(6)
        )
        self._log_pi, self._alpha = new(2 * size), new(1)
        self._log_pi_now, self._log_pi_next = self._log_pi.chunk(2)
        self._now = [
            tensor[:, :size]
            for tensor in (self._action, self._slope, self._padded_slope, self._spread)
        ]
        self._log_std_now = self._log_std[:, :size], self._raw_log_std[:, :size]

        self._batch_copies = [
            [
                (self._pi.input[:, :size], batch.first.obs.vector.T),
                (self._pi.input[:, size:], batch.last.next_obs.vector.T),
                (self._q_data[0].input, batch.first.obs_action.T),
            ]
            for batch in self._sampler.batches
        ]
        self._copies_now, self._copies_next = (
            [
                (q.input[:obs_size], self._pi.input[:, columns]),
                (q.input[obs_size:], self._action[:, columns]),
            ]
            for q, columns in ((self._q_pi[0], slice(size)), (self._q_next[0], slice(size, None)))
        )
        # As tensors, because torch would wrap a Python number in one at every call.
        self._one, self._epsilon, self._share, self._log_pi_offset = (
            new(()).fill_(value)
            for value in (1, SQUASH_EPSILON, 1 / size, -len(self._mean) * HALF_LOG_2PI)
        )

    def actor_outputs(self, obs: Obs) -> Tensor:
        if self._acting is None:
            self._acting = Workspace(self.actor.mlps[0], len(obs.vector), backward_columns=0)
        self._acting.input.copy_(obs.vector.T)
        return self._acting.forward().T

    def temperature(self) -> Tensor:
        return self.log_alpha.exp()

    def run(self, rate: float) -> None:
        self._actor_adam.set_rate(rate)
        self._critic_adam.set_rate(rate)
        self._run()

    def _round(self) -> None:
        for index in range(self._settings.gradient_steps):
            batch = index % len(self._sampler.batches)
            if batch == 0:
                self._sampler.draw(self.temperature)
            self.noise.normal_(generator=self._generator)
            self.step(batch, with_actor=index % self._settings.actor_every == 0)

    def step(self, batch: int, with_actor: bool) -> None:
        """One update from that batch of the sampler, and `noise`."""
        torch.exp(self.log_alpha, out=self._alpha)
        _copy(self._batch_copies[batch])
        self._sample_actions()
        self._update_critics(self._sampler.batches[batch])
        if with_actor:
            self._update_actor()
        self.targets.values.lerp_(self.critics.values, self._settings.tau)

    def _sample_actions(self) -> None:
        """a = tanh(μ + σε) and log π = −Σ (ε²/2 + log σ + log √2π + log(1 − a²))."""
        self._pi.forward()
        torch.clamp(self._raw_log_std, LOG_STD_MIN, LOG_STD_MAX, out=self._log_std)
        torch.exp(self._log_std, out=self._spread).mul_(self.noise)
        torch.add(self._mean, self._spread, out=self._action).tanh_()
        torch.addcmul(self._one, self._action, self._action, value=-1, out=self._slope)
        terms = torch.add(self._slope, self._epsilon, out=self._padded_slope).log()
        terms.add_(self._log_std).addcmul_(self.noise, self.noise, value=0.5)
        torch.sub(self._log_pi_offset, terms.sum(0), out=self._log_pi)

    def _update_critics(self, batch: Batch) -> None:
        """Each Q regresses on y = rewards + discount × (min Q'(s', a') − α log π(a'|s'))."""
        _copy(self._copies_next)
        value = torch.minimum(self._q_next[0].forward(), self._q_next[1].forward())
        value.addcmul_(self._alpha, self._log_pi_next, value=-1)
        target = torch.addcmul(batch.rewards, batch.discounts, value)
        for q in self._q_data:
            torch.sub(q.forward(), target, out=q.output_gradient).mul_(self._share)
            q.backward()
        self._critic_adam.step([self.critics.gradient])

    def _update_actor(self) -> None:
        """Descend mean(α log π − min Q), and for the temperature −log α (log π + H)."""
        _copy(self._copies_now)
        first, second = self._q_pi
        torch.mul(first.forward() <= second.forward(), self._share, out=first.output_gradient)
        torch.sub(self._share, first.output_gradient, out=second.output_gradient)
        d_q = torch.mm(self._d_action_weights[0], first.propagate())  # ∂ mean(min Q) / ∂a
        d_q.addmm_(self._d_action_weights[1], second.propagate())

        action, slope, padded_slope, spread = self._now
        alpha_share = self._alpha * self._share
        d_q.addcmul_(action / padded_slope, alpha_share, value=-2)
        torch.mul(d_q, slope, out=self._d_mean).neg_()
        torch.mul(self._d_mean, spread, out=self._d_log_std).sub_(alpha_share)
        self._d_log_std.mul_(torch.eq(*self._log_std_now))  # no gradient where it was clamped
        self._pi.backward()
        if self._learns_temperature:
            torch.mean(self._log_pi_now, 0, keepdim=True, out=self._d_log_alpha)
            self._d_log_alpha.add_(self._target_entropy).neg_()
        self._objective.add_actor_gradients(self._parameters)
        self._actor_adam.step([self.actor.gradient])

    def metrics(self) -> dict[str, Tensor]:
        """Of the last update, from what it left behind."""
        errors = torch.cat([q.output_gradient for q in self._q_data]) / self._share
        if (self._settings.gradient_steps - 1) % self._settings.actor_every:  # it skipped the actor
            _copy(self._copies_now)
            for q in self._q_pi:
                q.forward()
        value = torch.minimum(self._q_pi[0].output, self._q_pi[1].output)
        return {
            "train/critic_loss": errors.square().mean(),
            "train/actor_loss": (self._alpha * self._log_pi_now - value).mean(),
            "train/ent_coef": self._alpha,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "log_alpha": self.log_alpha,
            "actor_adam": self._actor_adam.state_dict(),
            "critic_adam": self._critic_adam.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.log_alpha.copy_(state["log_alpha"])
        self._actor_adam.load_state_dict(state["actor_adam"])
        self._critic_adam.load_state_dict(state["critic_adam"])


def _copy(pairs: list[tuple[Tensor, Tensor]]) -> None:
    copy_all(*zip(*pairs, strict=True))
