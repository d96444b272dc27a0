"""`sac.replay` and `sac.update` on the kernels."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.devices.transfer import to_numpy
from runner.kernels import replay, sac
from runner.kernels.sac_box import Twins
from runner.learners.compiled import cloning_term
from runner.learners.sac.replay import ReplaySampler
from runner.learners.sac.update import SacUpdate
from runner.nn.compiled import adam_state, build_mlp, shared
from runner.policy.compiled import actor_mlp


def drawn_batches(sampler: ReplaySampler) -> replay.Batches:
    first, last, rewards, discounts = sampler.drawn
    tensors = first.rows, last.rows, rewards, discounts
    return replay.Batches._make([*map(shared, tensors), len(sampler.batches)])


class CompiledReplaySampler(ReplaySampler):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._numbers, self._lengths = shared(self._random), np.zeros(len(self._random), np.int64)
        self._expert_rows = shared(self._expert.rows.contiguous())
        self._batches = drawn_batches(self)

    def prepare(self) -> None:
        """The kernel asks the buffer itself."""

    def _gather(self) -> None:
        buffer = self._buffer
        ring = buffer.storage.shared_rows, buffer.size or 1, buffer.position, self._n_envs
        expert = self._expert_rows, self._front
        replay.gather(*ring, *expert, self._numbers, self._window.shared_rows, self._lengths)

    def _sum_rewards(self, rewards: Tensor) -> None:
        array, window = np.ascontiguousarray(to_numpy(rewards), np.float32), self._window
        replay.sum_rewards(window.shared_rows, array, self._lengths, self._gamma, self._batches)


class CompiledSacUpdate(SacUpdate):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        settings, critics = self.settings, self.critics
        shape = settings.activation_fn, settings.batch_size, settings.critic_layer_norm
        constants = sac.Constants(
            np.float32(settings.tau),
            np.float32(self.sampler.target_entropy),
            self.setup.policy.encoder.actions.continuous,
            settings.learns_temperature,
            settings.actor_every,
        )
        self._kernel = partial(
            sac.train,
            actor_mlp(self.actor, settings.batch_size),
            Twins(*(build_mlp(critics.flat, layers, *shape) for layers in critics.twins)),
            shared(self.targets.flat.values),
            adam_state(self.actor_adam),
            adam_state(self.critic_adam),
            adam_state(self.temperature_adam),
            drawn_batches(self.sampler),
            cloning_term(self.cloning),
            shared(self.noise),
            np.zeros(settings.batch_size, np.float32),
            constants,
            shared(self.losses),
        )

    def train_on_batches(self, first: int) -> None:
        objective = self.objective
        has_terms = objective.critic_loss or objective.value_penalty or objective.actor_loss
        done = self._train_with_terms(first) if has_terms else 0
        self._kernel(first, done, len(self.sampler.batches) * sac.STAGES)

    @torch.enable_grad()
    def _train_with_terms(self, first: int) -> int:
        """The kernel pauses for autograd to add the objective's own. It gives the stages done."""
        objective, done = self.objective, 0
        for index in range(len(self.sampler.batches)):
            if objective.critic_loss or objective.value_penalty:
                self._kernel(first, done, done := index * sac.STAGES + sac.CRITICS + 1)
                for term in self.critic_terms(index):
                    self.critics.flat.add_gradient(term)
                    self.losses[0] += term.detach()
            if objective.actor_loss and (first + index) % self.settings.actor_every == 0:
                self._kernel(first, done, done := index * sac.STAGES + sac.ACTOR + 1)
                self.actor.flat.add_gradient(*objective.actor_terms())
        return done
