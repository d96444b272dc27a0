"""`sac.update` as one kernel, on the same memory. Columns are samples."""

import math
from typing import Any, NamedTuple

import numpy as np

from runner.learners.compiled_actor import (
    CloningTerm,
    actor_mlp,
    add_cloning_gradients,
    cloning_term,
)
from runner.learners.sac import compiled_box as box
from runner.learners.sac import compiled_discrete as discrete
from runner.learners.sac.compiled_box import Twins
from runner.learners.sac.compiled_replay import Batches, drawn_batches
from runner.learners.sac.update import SacUpdate
from runner.nn.compiled.adam import AdamState, adam_state, adam_step, fill, lerp
from runner.nn.compiled.jit import ZERO, Float, Matrices, Vector, floats, kernel, shared
from runner.nn.compiled.mlp import Mlp, build_mlp


class Constants(NamedTuple):
    tau: Float
    target_entropy: Float
    value_penalty: Float
    continuous: bool
    learns_temperature: bool
    actor_every: int


class CompiledSacUpdate(SacUpdate):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        settings, critics = self.settings, self.critics
        shape = settings.activation_fn, settings.batch_size, settings.critic_layer_norm
        twins = [
            build_mlp(critics.flat, [[name] for name in names], *shape)
            for names in zip(*critics.layers, strict=True)
        ]
        sampler, continuous = self.sampler, self.actor.encoder.actions.continuous
        tau, entropy, penalty = floats(
            settings.tau, sampler.target_entropy, sampler.objective.value_penalty
        )
        self._arguments = (
            actor_mlp(self.actor.network, settings.batch_size),
            Twins(*twins),
            shared(self.targets.flat.values),
            adam_state(self.actor_adam),
            adam_state(self.critic_adam),
            adam_state(self.temperature_adam),
            drawn_batches(self.sampler),
            cloning_term(self.terms),
            shared(self.noise),
            np.zeros(settings.batch_size, np.float32),
            Constants(
                tau, entropy, penalty, continuous, settings.learns_temperature, settings.actor_every
            ),
            shared(self.losses),
        )

    def train_on_batches(self, first: int) -> None:
        _train_on_batches(*self._arguments, first)


@kernel
def _train_on_batches(
    actor: Mlp,
    critics: Twins,
    targets: Vector,
    actor_adam: AdamState,
    critic_adam: AdamState,
    temperature_adam: AdamState,
    batches: Batches,
    cloning: CloningTerm,
    noise: Matrices,
    scratch: Vector,
    constants: Constants,
    losses: Vector,
    first: int,
) -> None:
    """`targets` has the target critics' weights, `noise` is (2 × count, A, B), `scratch` (B,)."""
    for index in range(batches.count):
        alpha = math.exp(temperature_adam.values[0])
        fill(critic_adam.gradient, ZERO)
        own_noise, penalty = noise[2 * index], constants.value_penalty
        if constants.continuous:
            losses[0] = box.critic_gradients(
                actor, critics, targets, batches, index, noise[2 * index + 1], alpha, scratch
            )
            if penalty:
                losses[0] += box.add_value_penalty(actor, critics, own_noise, penalty, scratch)
        else:
            losses[0] = discrete.critic_gradients(
                actor, critics, targets, batches, index, alpha, penalty, scratch
            )
        adam_step(critic_adam)
        if (first + index) % constants.actor_every == 0:
            fill(actor_adam.gradient, ZERO)
            if constants.continuous:
                losses[1] = box.actor_gradients(actor, critics, own_noise, alpha, scratch)
            else:
                losses[1] = discrete.actor_gradients(actor, critics, alpha, scratch)
            losses[2] = alpha
            add_cloning_gradients(cloning, index)
            adam_step(actor_adam)
            if constants.learns_temperature:  # ∂/∂log α = −(mean log π + H)
                excess = constants.target_entropy
                for log_prob in scratch:
                    excess += log_prob / np.float32(len(scratch))
                temperature_adam.gradient[0] = -excess
                adam_step(temperature_adam)
        lerp(targets, critic_adam.values, constants.tau)
