"""PPO's update in torch, with its advantages. It never waits for the device."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runner.data.transitions import Transitions
from runner.learners.actor import Actor, ActorTerms, training_mode
from runner.learners.objective import Objective
from runner.learners.ppo.networks import ActorCritic
from runner.learners.ppo.settings import PpoSettings
from runner.nn.adam import Adam

LOSSES = ("train/value_loss", "train/policy_gradient_loss", "train/entropy_loss", "train/approx_kl")
_ADAM_EPSILON = 1e-5  # as in SB3's actor-critic policy


class Rollout(NamedTuple):
    """What a round trains on, in fixed tensors. Rows go by time, then by environment."""

    transitions: Transitions
    actions: Tensor  # (N, A) as drawn, before any clipping, in the form that `Distribution` takes
    log_probs: Tensor  # (N,), like the rest
    advantages: Tensor
    returns: Tensor


class PpoUpdate:
    def __init__(
        self,
        network: ActorCritic,
        settings: PpoSettings,
        actor: Actor,
        objective: Objective,
        transitions: Transitions,
        actions: Tensor,
    ) -> None:
        self.network, self.settings, self.actor = network, settings, actor
        self.objective, self.adam = objective, Adam(network.actor.flat, _ADAM_EPSILON)
        size, new = len(transitions), actions.new_zeros
        self.n_envs = size // settings.n_steps
        self.rollout = Rollout(transitions, actions, new(size), new(size), new(size))
        self.orders = new(settings.n_epochs, size, dtype=torch.int64)  # of the rows in each epoch
        steps = settings.n_epochs * math.ceil(size / settings.batch_size)
        self.terms = ActorTerms(actor, objective, steps)
        self.losses = new(len(LOSSES))

    def run(self, rate: float, actor_share: float = 1.0) -> None:
        """Actor and critic have one optimiser, so the actor's steps are taken back afterwards."""
        flat = self.adam.flat
        before = flat.split(flat.values.clone()) if actor_share < 1 else {}
        self._round(rate)
        for name, weights in flat.split(flat.values).items() if before else ():
            if "value_net" not in name:
                weights.copy_(before[name].lerp_(weights, actor_share))

    def _round(self, rate: float) -> None:
        self.adam.set_rate(rate)
        self.prepare_rollout()
        keys = self.losses.new_empty(self.orders.shape).uniform_(generator=self.actor.generator)
        self.orders.copy_(keys.argsort(dim=1, stable=True))
        self.terms.draw()
        self.train_on_rollout()

    @torch.no_grad()
    def prepare_rollout(self) -> None:
        """Under the objective's reward as it is now."""
        rollout, chunks = self.rollout, self.rollout.transitions.chunks()
        rewards = torch.cat([self.objective.rewards(chunk) for chunk in chunks]).float()
        passes = [self.network(chunk.obs) for chunk in chunks]
        outputs, values = (torch.cat(parts) for parts in zip(*passes, strict=True))
        next_values = torch.cat([self.network.values(chunk.next_obs) for chunk in chunks])
        rollout.log_probs.copy_(self.network.distribution.log_prob(outputs, rollout.actions))
        self._estimate_advantages(self.settings.reward_scale * rewards, values, next_values)
        torch.add(rollout.advantages, values, out=rollout.returns)

    def _estimate_advantages(self, rewards: Tensor, values: Tensor, next_values: Tensor) -> None:
        """GAE: A(t) = δ(t) + γλ A(t + 1) within an episode, where δ = r + γ V(s') − V(s).

        A time limit bootstraps, and only a termination does not.
        """
        stored, gamma = self.rollout.transitions, self.settings.gamma
        errors = rewards + gamma * next_values * (1 - stored.terminated) - values
        carry = (gamma * self.settings.gae_lambda * (1 - stored.ended)).split(self.n_envs)
        by_time = self.rollout.advantages.copy_(errors).split(self.n_envs)
        for time in reversed(range(len(by_time) - 1)):
            by_time[time].addcmul_(carry[time], by_time[time + 1])

    def train_on_rollout(self) -> None:
        batches = (rows for order in self.orders for rows in order.split(self.settings.batch_size))
        with training_mode(self.network.actor.is_custom, self.adam.flat.module):
            for step, rows in enumerate(batches):
                self._step(rows, step)

    def _step(self, rows: Tensor, step: int) -> None:
        """Descend −mean(min(ρA, clip(ρ)A)) − ent_coef · entropy + vf_coef · mean((V − R)²)."""
        settings, rollout, distribution = self.settings, self.rollout, self.network.distribution
        advantages = rollout.advantages[rows]
        if len(rows) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        outputs, values = self.network(rollout.transitions[rows].obs)
        log_ratios = distribution.log_prob(outputs, rollout.actions[rows]) - rollout.log_probs[rows]
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = (values - rollout.returns[rows]).square().mean()
        loss = policy_loss + settings.vf_coef * value_loss
        if settings.ent_coef:
            loss = loss - settings.ent_coef * distribution.entropy(outputs).mean()
        if step == len(self.terms.rows) - 1:
            entropy, divergence = distribution.entropy(outputs), ratios - 1 - log_ratios
            losses = [value_loss, policy_loss, -entropy.mean(), divergence.mean()]
            self.losses.copy_(torch.stack(losses).detach())
        self.adam.descend(self.terms.added_to(loss, step), settings.max_grad_norm)

    def metrics(self) -> dict[str, Tensor]:
        return dict(zip(LOSSES, self.losses, strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
