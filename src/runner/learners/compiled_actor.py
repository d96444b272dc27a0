"""`learners.actor` as kernels: acting and cloning."""

from typing import NamedTuple

import numpy as np
import torch

from runner.envs.spaces import Observations
from runner.learners.actor import Actor, ActorNetwork, ActorTerms, Cloner
from runner.learners.objective import Cloning
from runner.learners.setup import Setup
from runner.nn.compiled.adam import AdamState, adam_state, adam_step, fill
from runner.nn.compiled.distributions import Head, build_head, cloning_loss, sample
from runner.nn.compiled.jit import (
    ZERO,
    Float,
    IndexMatrix,
    Matrix,
    Vector,
    kernel,
    shared,
    subroutine,
)
from runner.nn.compiled.mlp import Mlp, backward, build_mlp, forward, inputs, outputs, set_column


def actor_mlp(network: ActorNetwork, batch_size: int) -> Mlp:
    return build_mlp(network.flat, network.layers, network.activation, batch_size)


class CompiledActor(Actor):
    def __init__(self, network: ActorNetwork, setup: Setup, batch_size: int) -> None:
        super().__init__(network, setup, batch_size)
        self._mlp, self._head = actor_mlp(network, setup.n_envs), build_head(network.distribution)
        self._noise, actions = shared(self.noise), self.encoder.actions
        self._action_size = len(actions.categories) or actions.size

    def act(self, observations: Observations, explore: bool) -> np.ndarray:
        vectors, noise = self.encoder.normalised(observations), self._noise
        if explore:
            self.network.distribution.draw(self.noise, self.generator)
        else:
            noise = np.zeros((len(vectors), noise.shape[1]), np.float32)
        actions = np.empty((len(vectors), self._action_size), np.float32)
        _act(self._mlp, self._head, vectors, noise, actions)
        return actions

    def cloner(self, cloning: Cloning, steps: int) -> Cloner:
        return CompiledCloner(self, cloning, steps)


class CloningTerm(NamedTuple):
    """An `ActorTerms`. Without cloning, `rows` has no columns."""

    actor: Mlp
    head: Head
    expert: Matrix  # the rows of a Transitions
    rows: IndexMatrix  # (steps, B) which of them each step takes
    weight: Vector  # (1,)


def cloning_term(terms: ActorTerms) -> CloningTerm:
    network, cloning = terms.actor.network, terms.objective.cloning
    return CloningTerm(
        actor_mlp(network, terms.rows.shape[1]),
        build_head(network.distribution),
        shared(cloning.expert.rows.contiguous() if cloning else torch.zeros(0, 0)),
        shared(terms.rows),
        shared(torch.as_tensor(cloning.weight if cloning else 0, dtype=torch.float32)),
    )


class CompiledCloner(Cloner):
    def __init__(self, actor: Actor, cloning: Cloning, steps: int) -> None:
        super().__init__(actor, cloning, steps)
        self._arguments = cloning_term(self.terms), adam_state(self.adam), shared(self.loss)

    def _descend(self) -> None:
        _clone(*self._arguments)


@subroutine
def add_cloning_gradients(term: CloningTerm, step: int) -> Float:
    """Of weight × the mean cloning loss of that step's rows, which is returned."""
    actor, rows = term.actor, term.rows[step]
    x, (out, deltas) = inputs(actor)[0], outputs(actor)
    if not len(rows):
        return ZERO
    for column in range(len(rows)):
        set_column(x, 0, column, term.expert[rows[column], : len(x)])
    forward(actor)
    loss, share = ZERO, term.weight[0] / np.float32(len(rows))
    for column in range(len(rows)):
        action = term.expert[rows[column], len(x) : -3 - len(x)]
        loss += share * cloning_loss(term.head, out, deltas, column, action, share)
    backward(actor, True, False)
    return loss


@kernel
def _act(actor: Mlp, head: Head, vectors: Matrix, noise: Matrix, actions: Matrix) -> None:
    """Write `actions` (N, ·), from normalised `vectors` (N, D) and `noise` (N, A)."""
    x, out = inputs(actor)[0], outputs(actor)[0]
    for first in range(0, len(vectors), x.shape[1]):
        size = min(x.shape[1], len(vectors) - first)
        for column in range(size):
            set_column(x, 0, column, vectors[first + column])
        forward(actor)
        for column in range(size):
            sample(head, out, column, noise[first + column], actions[first + column])


@kernel
def _clone(term: CloningTerm, adam: AdamState, loss: Vector) -> None:
    for step in range(len(term.rows)):
        fill(adam.gradient, ZERO)
        loss[0] = add_cloning_gradients(term, step)
        adam_step(adam)
