"""`sac.update` as one kernel, which can pause before either network's Adam step."""

import math
from typing import NamedTuple

import numpy as np

from runner.kernels import sac_box as box
from runner.kernels import sac_discrete as discrete
from runner.kernels.actor import CloningTerm, add_cloning_gradients
from runner.kernels.adam import AdamState, adam_step, fill, lerp
from runner.kernels.jit import kernel
from runner.kernels.mlp import Mlp
from runner.kernels.numbers import ZERO, Float, Matrices, Vector
from runner.kernels.replay import Batches

# An update's stages. The first ends with the critics' gradient, and the second with the actor's.
CRITICS, ACTOR, STAGES = 0, 1, 3


class Constants(NamedTuple):
    tau: Float
    target_entropy: Float
    continuous: bool
    learns_temperature: bool
    actor_every: int


@kernel
def train(
    actor: Mlp,
    critics: box.Twins,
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
    start: int,
    stop: int,
) -> None:
    """Go through the stages from `start` to `stop`, which are numbered through all the batches.

    `targets` has the target critics' weights, `noise` is (2 × count, A, B), and `scratch` (B,).
    """
    for number in range(start, stop):
        index, stage = divmod(number, STAGES)
        alpha = math.exp(temperature_adam.values[0])
        trains_actor = (first + index) % constants.actor_every == 0
        if stage == CRITICS:
            fill(critic_adam.gradient, ZERO)
            if constants.continuous:
                losses[0] = box.critic_gradients(
                    actor, critics, targets, batches, index, noise[2 * index + 1], alpha, scratch
                )
            else:
                losses[0] = discrete.critic_gradients(
                    actor, critics, targets, batches, index, alpha, scratch
                )
        elif stage == ACTOR:
            adam_step(critic_adam)
            if trains_actor:
                fill(actor_adam.gradient, ZERO)
                if constants.continuous:
                    losses[1] = box.actor_gradients(
                        actor, critics, noise[2 * index], alpha, scratch
                    )
                else:
                    losses[1] = discrete.actor_gradients(actor, critics, alpha, scratch)
                losses[2] = alpha
                add_cloning_gradients(cloning, index)
        else:
            if trains_actor:
                adam_step(actor_adam)
            if trains_actor and constants.learns_temperature:  # ∂/∂log α = −(mean log π + H)
                excess = constants.target_entropy
                for log_prob in scratch:
                    excess += log_prob / np.float32(len(scratch))
                temperature_adam.gradient[0] = -excess
                adam_step(temperature_adam)
            lerp(targets, critic_adam.values, constants.tau)
