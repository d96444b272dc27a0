"""`ppo.update` on the kernels."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.kernels import ppo as kernels
from runner.kernels.constants import TAIL
from runner.kernels.mlp import outputs
from runner.kernels.numbers import floats
from runner.learners.compiled import cloning_term
from runner.learners.ppo.update import PpoUpdate
from runner.nn.compiled import adam_state, build_mlp, shared
from runner.nn.flat import linears
from runner.policy.compiled import actor_mlp


class CompiledPpoUpdate(PpoUpdate):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        settings, transitions = self.settings, self.rollout.transitions
        self._rollout = kernels.Rollout._make(map(shared, [transitions.rows, *self.rollout[1:]]))
        critic = linears(self.actor.flat.module, "mlp_extractor.value_net", "value_net")
        room = min(settings.batch_size, len(transitions))
        numbers = settings.clip_range, settings.ent_coef, settings.vf_coef, settings.max_grad_norm
        self._actor = actor_mlp(self.actor, room)
        self._critic = build_mlp(self.actor.flat, critic, settings.activation_fn, room)
        self._kernel = partial(
            kernels.train,
            self._actor,
            self._critic,
            adam_state(self.adam),
            self._rollout,
            shared(self.orders),
            cloning_term(self.cloning),
            kernels.Constants._make([*floats(*numbers), settings.batch_size]),
            shared(self.losses),
        )

    def _order_by(self, keys: Tensor) -> None:
        """A plain sort is ten times as fast. Keys from 0 to 1 have the order of their bits."""
        orders = shared(self.orders)
        orders[:] = shared(keys).view(np.int32).astype(np.int64) << 32 | np.arange(keys.shape[1])
        orders.sort()
        orders &= 2**32 - 1

    def _pass_rollout(self) -> tuple[Tensor, ...]:
        rows, following = self._rollout.transitions, TAIL - self.rollout.transitions.obs_size
        passes = []
        for mlp, column in ((self._actor, 0), (self._critic, 0), (self._critic, following)):
            passes.append(torch.empty(len(rows), len(outputs(mlp)[0])))
            kernels.forward_rows(mlp, rows, column, shared(passes[-1]))
        return passes[0], passes[1][:, 0], passes[2][:, 0]

    def _estimate_advantages(self, rewards: Tensor, values: Tensor, next_values: Tensor) -> None:
        arrays = shared(rewards), shared(values), shared(next_values)
        discounts = self.settings.gamma, self.settings.gae_lambda
        kernels.estimate_advantages(self._rollout, *arrays, *discounts, self.setup.n_envs)

    @torch.enable_grad()
    def train_on_rollout(self) -> None:
        """Where the objective has a term of its own, the kernel pauses for autograd to add it."""
        done, has_terms = 0, self.objective.actor_loss or self.objective.critic_loss
        for step, rows in enumerate(self._batches() if has_terms else ()):
            self._kernel(done, done := 2 * step + 1)
            for term in self._terms(self.rollout.transitions[rows]):
                self.actor.flat.add_gradient(term)
        self._kernel(done, 2 * len(self.cloning.rows))
