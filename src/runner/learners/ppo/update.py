"""PPO's update in torch, with its advantages. It never waits for the device, and fits a graph."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runner.data.transitions import Obs, Transitions
from runner.learners.cloning import CloningTerm
from runner.learners.objective import Objective
from runner.learners.ppo.settings import PpoSettings
from runner.learners.setup import Setup
from runner.learners.update import training_mode
from runner.nn.adam import Adam
from runner.nn.state import HasTensors

LOSSES = ("train/value_loss", "train/policy_gradient_loss", "train/entropy_loss", "train/approx_kl")
_ADAM_EPSILON = 1e-5  # as in SB3's actor-critic policy


class Rollout(NamedTuple):
    """What a round trains on, in fixed tensors. Rows go by time, then by environment."""

    transitions: Transitions
    actions: Tensor  # (N, A) as drawn, before any clipping, in the form that `Distribution` takes
    log_probs: Tensor  # (N,), like the rest
    advantages: Tensor
    returns: Tensor


class PpoUpdate(HasTensors):
    def __init__(
        self,
        settings: PpoSettings,
        setup: Setup,
        objective: Objective,
        transitions: Transitions,
        actions: Tensor,
    ) -> None:
        self.settings, self.setup, self.objective = settings, setup, objective
        self.actor, self._network = setup.policy.actor, setup.policy.network
        self.distribution: Any = self.actor.distribution  # one with an entropy
        self.adam = Adam(self.actor.flat, _ADAM_EPSILON)
        size, new = len(transitions), actions.new_zeros
        self.rollout = Rollout(transitions, actions, new(size), new(size), new(size))
        self.orders = new(settings.n_epochs, size, dtype=torch.int64)  # of the rows in each epoch
        steps = settings.n_epochs * math.ceil(size / settings.batch_size)
        self.cloning = CloningTerm(setup, objective.cloning, steps)
        self.losses = new(len(LOSSES))
        self._rows = torch.empty_like(self.orders[0, : settings.batch_size])  # of the next step
        self._begin_graph, self._step_graph = (setup.graphs.new("learner") for _ in range(2))

    def run(self, rate: float, actor_share: float = 1.0) -> None:
        """Actor and critic have one optimiser, so the actor goes that share of the way only."""
        before = self.setup.policy.copy().weights() if actor_share < 1 else {}
        self.adam.set_rate(rate)
        self._begin_graph(self._begin_round)
        self.train_on_rollout()
        for name, weights in self.adam.flat.split(self.adam.flat.values).items() if before else ():
            if "value_net" not in name:
                weights.copy_(before[name].lerp_(weights, actor_share))

    def _begin_round(self) -> None:
        self.prepare_rollout()
        keys = self.losses.new_empty(self.orders.shape).uniform_(generator=self.setup.generator)
        self._order_by(keys)
        self.cloning.draw()

    def _order_by(self, keys: Tensor) -> None:
        self.orders.copy_(keys.argsort(dim=1, stable=True))

    @torch.no_grad()
    def prepare_rollout(self) -> None:
        """Under the objective's reward as it is now."""
        rollout, chunks = self.rollout, self.rollout.transitions.chunks()
        rewards = torch.cat([self.objective.rewards(chunk) for chunk in chunks]).float()
        outputs, values, next_values = self._pass_rollout()
        rollout.log_probs.copy_(self.distribution.log_prob(outputs, rollout.actions))
        self._estimate_advantages(self.settings.reward_scale * rewards, values, next_values)
        torch.add(rollout.advantages, values, out=rollout.returns)

    def _pass_rollout(self) -> tuple[Tensor, ...]:
        """The actor's outputs at s, V(s) and V(s')."""
        chunks = self.rollout.transitions.chunks()
        passes = [(*self._forward(chunk.obs), self.value(chunk.next_obs)) for chunk in chunks]
        return tuple(torch.cat(parts) for parts in zip(*passes, strict=True))

    def _estimate_advantages(self, rewards: Tensor, values: Tensor, next_values: Tensor) -> None:
        """GAE: A(t) = δ(t) + γλ A(t + 1) within an episode, where δ = r + γ V(s') − V(s).

        A time limit bootstraps, and only a termination does not.
        """
        stored, gamma = self.rollout.transitions, self.settings.gamma
        errors = rewards + gamma * next_values * (1 - stored.terminated) - values
        carry = (gamma * self.settings.gae_lambda * (1 - stored.ended)).split(self.setup.n_envs)
        by_time = self.rollout.advantages.copy_(errors).split(self.setup.n_envs)
        for time in reversed(range(len(by_time) - 1)):
            by_time[time].addcmul_(carry[time], by_time[time + 1])

    def train_on_rollout(self) -> None:
        """Every step reads its rows from the same place, so that one graph serves them all."""
        with training_mode(self.actor.io.is_custom, self.adam.flat.module):
            for step, rows in enumerate(self._batches()):
                self._rows[: len(rows)].copy_(rows)
                self.cloning.move_to_front(step)
                self._step_graph(self._step, len(rows), step == len(self.cloning.rows) - 1)

    def _batches(self) -> list[Tensor]:
        return [rows for order in self.orders for rows in order.split(self.settings.batch_size)]

    def _forward(self, obs: Obs) -> tuple[Tensor, Tensor]:
        """The actor's outputs and (N,) values, from one pass of the features extractor."""
        features = self.actor.io.features(self._network, obs)
        return self.actor.head(features), self._value_of(features)

    def value(self, obs: Obs) -> Tensor:
        """(N,) V(s)"""
        return self._value_of(self.actor.io.features(self._network, obs))

    def _value_of(self, features: Tensor) -> Tensor:
        return self._network.value_net(self._network.mlp_extractor.value_net(features)).squeeze(1)

    def _step(self, size: int, is_last: bool) -> None:
        """Descend −mean(min(ρA, clip(ρ)A)) − ent_coef · entropy + vf_coef · mean((V − R)²)."""
        settings, rollout, distribution = self.settings, self.rollout, self.distribution
        rows = self._rows[:size]
        advantages = rollout.advantages[rows]
        if size > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        batch = rollout.transitions[rows]
        outputs, values = self._forward(batch.obs)
        log_ratios = distribution.log_prob(outputs, rollout.actions[rows]) - rollout.log_probs[rows]
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = (values - rollout.returns[rows]).square().mean()
        loss = policy_loss + settings.vf_coef * value_loss
        if settings.ent_coef:
            loss = loss - settings.ent_coef * distribution.entropy(outputs).mean()
        if is_last:
            entropy, divergence = distribution.entropy(outputs), ratios - 1 - log_ratios
            losses = [value_loss, policy_loss, -entropy.mean(), divergence.mean()]
            self.losses.copy_(torch.stack(losses).detach())
        loss = self.cloning.added_to(loss, 0)
        self.adam.descend(sum(self._terms(batch), loss), settings.max_grad_norm)

    def _terms(self, batch: Transitions) -> list[Tensor]:
        return self.objective.actor_terms() + self.objective.critic_terms(self, batch)

    def metrics(self) -> dict[str, Tensor]:
        return dict(zip(LOSSES, self.losses, strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict()}
