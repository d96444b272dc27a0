"""SB3's PPO update for MLPs, with the gradients written out. Columns are samples."""

from typing import Any, NamedTuple

import torch
from stable_baselines3 import PPO
from torch import Tensor

from runner.config import PpoConfig
from runner.learners.adam import Adam
from runner.learners.distributions import Distribution
from runner.learners.mlp import FlatParameters, Pass, layers_of, rehome
from runner.learners.objective import Objective
from runner.learners.transitions import Transitions

_ADAM_EPSILON = 1e-5  # as in SB3's actor-critic policy


class Rollout(NamedTuple):
    transitions: Transitions
    samples: Tensor  # (N, ·) the actions as drawn, in SB3's form
    actions: Tensor  # (N, A) the same in the form that `Distribution` takes
    log_probs: Tensor  # (N,), like the rest
    values: Tensor
    advantages: Tensor
    returns: Tensor


class FastPpoUpdate:
    def __init__(
        self, model: PPO, config: PpoConfig, distribution: Distribution, objective: Objective
    ) -> None:
        self._config, self._distribution, self._objective = config, distribution, objective
        policy: Any = model.policy
        networks = [
            layers_of(policy.mlp_extractor.policy_net, policy.action_net),
            layers_of(policy.mlp_extractor.value_net, policy.value_net),
        ]
        log_std = getattr(policy, "log_std", ())
        self.flat = FlatParameters(networks, config.activation_fn, spare=len(log_std))
        if isinstance(log_std, Tensor):
            policy.log_std = rehome(log_std, self.flat.spare, self.flat.spare_gradient)
        self._adam = Adam([self.flat.values], config.learning_rate, _ADAM_EPSILON)
        self._passes: dict[int, tuple[Pass, Pass]] = {}  # the last batch may be smaller
        self._last: tuple[Tensor, ...] = ()
        self._activate = torch.relu_ if config.activation_fn == "relu" else torch.tanh_
        self._actor = [(w[:, -1], w[:, :-1].T) for w in self.flat.mlps[0].weights]

    def outputs(self, vectors: Tensor) -> Tensor:
        """The actor's (A, N) means or logits, far quicker than through SB3's modules."""
        for bias, weight in self._actor[:-1]:
            vectors = self._activate(torch.addmm(bias, vectors, weight))
        bias, weight = self._actor[-1]
        return torch.addmm(bias, vectors, weight).T

    @torch.no_grad()
    def run(self, rollout: Rollout, rate: float) -> None:
        self._adam.set_rate(rate)
        scalars = torch.stack([rollout.log_probs, rollout.advantages, rollout.returns], dim=1)
        table = torch.cat([rollout.transitions.obs.vector, rollout.actions, scalars], dim=1)
        heights = [rollout.transitions.obs_size, rollout.actions.shape[1], 3]
        for _ in range(self._config.n_epochs):
            order = torch.rand(len(table), device=table.device).argsort(stable=True)
            for batch in table[order].T.contiguous().split(self._config.batch_size, dim=1):
                observations, actions, scalars = batch.split(heights)
                self._step(observations, actions, *scalars.unbind())

    def _step(
        self, obs: Tensor, actions: Tensor, old_log_prob: Tensor, advantage: Tensor, returns: Tensor
    ) -> None:
        """Descend −mean(min(ρA, clip(ρ)A)) − ent_coef · entropy + vf_coef · mean((V − R)²)."""
        config, size = self._config, len(returns)
        if size not in self._passes:
            first = Pass(self.flat.mlps[0], size)
            self._passes[size] = first, Pass(self.flat.mlps[1], size, reads=first)
        pi, value = self._passes[size]
        pi.input.copy_(obs)
        if size > 1:
            deviation, mean = torch.std_mean(advantage)
            advantage = (advantage - mean).div_(deviation.add_(1e-8))

        log_ratio = self._distribution.log_prob(pi.forward(), actions).sub_(old_log_prob)
        ratio = log_ratio.exp()
        gain = ratio * advantage
        clipped = ratio.clamp_(1 - config.clip_range, 1 + config.clip_range).mul_(advantage)
        weights = (gain * (gain <= clipped)).mul_(-1 / size)  # ∂loss / ∂log π
        pi.output_gradient.copy_(
            self._distribution.backward(pi.output, actions, weights, config.ent_coef)
        )
        pi.backward()
        error = value.forward() - returns
        torch.mul(error, 2 * config.vf_coef / size, out=value.output_gradient)
        value.backward()
        self._objective.add_actor_gradients()

        norm = torch.linalg.vector_norm(self.flat.gradient).add_(1e-6)
        self.flat.gradient.div_(norm.div_(config.max_grad_norm).clamp_(min=1))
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
