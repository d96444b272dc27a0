"""SB3's PPO update for MLPs, with the gradients written out. Columns are samples."""

from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3 import PPO
from torch import Tensor

from runner.data.transitions import Obs
from runner.learners.objective import Objective
from runner.learners.ppo.rollout import Rollout
from runner.learners.ppo.settings import PpoSettings
from runner.nn.adam import Adam
from runner.nn.distributions import Distribution
from runner.nn.mlp import FlatParameters, Workspace, layers_of

_ADAM_EPSILON = 1e-5  # as in SB3's actor-critic policy


class FastPpoUpdate:
    def __init__(
        self,
        model: PPO,
        rollout: Callable[[], Rollout],
        objective: Objective,
        generator: torch.Generator,
        settings: PpoSettings,
        distribution: Distribution,
    ) -> None:
        self._settings, self._distribution, self._objective = settings, distribution, objective
        self._next_rollout, self._generator = rollout, generator
        policy: Any = model.policy
        networks = [
            layers_of(policy.mlp_extractor.policy_net, policy.action_net),
            layers_of(policy.mlp_extractor.value_net, policy.value_net),
        ]
        log_std = getattr(policy, "log_std", None)
        self.flat = FlatParameters(networks, settings.activation_fn, extra=log_std)
        if log_std is not None:
            policy.log_std = self.flat.extra
        self._parameters = list(policy.parameters())
        self._adam = Adam([self.flat.values], settings.learning_rate, _ADAM_EPSILON)
        self._passes: dict[int, tuple[Workspace, Workspace]] = {}  # the last batch may be smaller
        self._last: tuple[Tensor, ...] = ()
        self._activate = torch.relu_ if settings.activation_fn == "relu" else torch.tanh_
        self._actor = [(w[:, -1], w[:, :-1].T) for w in self.flat.mlps[0].weights]

    def actor_outputs(self, obs: Obs) -> Tensor:
        vectors = obs.vector
        for bias, weight in self._actor[:-1]:
            vectors = self._activate(torch.addmm(bias, vectors, weight))
        bias, weight = self._actor[-1]
        return torch.addmm(bias, vectors, weight)

    @torch.no_grad()
    def run(self, rate: float) -> None:
        rollout = self._next_rollout()
        self._adam.set_rate(rate)
        scalars = torch.stack([rollout.log_probs, rollout.advantages, rollout.returns], dim=1)
        table = torch.cat([rollout.transitions.obs.vector, rollout.actions, scalars], dim=1)
        heights = [rollout.transitions.obs_size, rollout.actions.shape[1], 3]
        for _ in range(self._settings.n_epochs):
            order = rollout.shuffled(self._generator)
            for batch in table[order].T.contiguous().split(self._settings.batch_size, dim=1):
                observations, actions, scalars = batch.split(heights)
                self._step(observations, actions, *scalars.unbind())

    def _step(
        self, obs: Tensor, actions: Tensor, old_log_prob: Tensor, advantage: Tensor, returns: Tensor
    ) -> None:
        """Descend −mean(min(ρA, clip(ρ)A)) − ent_coef · entropy + vf_coef · mean((V − R)²)."""
        settings, size = self._settings, len(returns)
        if size not in self._passes:
            first = Workspace(self.flat.mlps[0], size)
            self._passes[size] = first, Workspace(self.flat.mlps[1], size, reads=first)
        pi, value = self._passes[size]
        pi.input.copy_(obs)
        if size > 1:
            deviation, mean = torch.std_mean(advantage)
            advantage = (advantage - mean).div_(deviation.add_(1e-8))

        log_ratio = self._distribution.log_prob(pi.forward(), actions).sub_(old_log_prob)
        ratio = log_ratio.exp()
        gain = ratio * advantage
        clipped = ratio.clamp_(1 - settings.clip_range, 1 + settings.clip_range).mul_(advantage)
        weights = (gain * (gain <= clipped)).mul_(-1 / size)  # ∂loss / ∂log π
        pi.output_gradient.copy_(
            self._distribution.backward(pi.output, actions, weights, settings.ent_coef)
        )
        pi.backward()
        error = value.forward() - returns
        torch.mul(error, 2 * settings.vf_coef / size, out=value.output_gradient)
        value.backward()
        self._objective.add_actor_gradients(self._parameters)

        norm = torch.linalg.vector_norm(self.flat.gradient).add_(1e-6)
        self.flat.gradient.div_(norm.div_(settings.max_grad_norm).clamp_(min=1))
        self._adam.step([self.flat.gradient])
        self._last = pi.output, log_ratio, gain, clipped, error

    @torch.no_grad()
    def metrics(self) -> dict[str, Tensor]:
        """Of the last batch."""
        outputs, log_ratio, gain, clipped, error = self._last
        return {
            "train/value_loss": error.square().mean(),
            "train/policy_gradient_loss": -torch.minimum(gain, clipped).mean(),
            "train/entropy_loss": -self._distribution.entropy(outputs).mean(),
            "train/approx_kl": (log_ratio.expm1() - log_ratio).mean(),
        }

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
