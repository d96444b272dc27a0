"""The part of a policy that acts, and how it learns from an expert's actions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from runner.data.transitions import Obs, Transitions
from runner.devices.transfer import to_numpy
from runner.envs.spaces import Observations
from runner.learners.objective import Cloning, Objective
from runner.learners.setup import Setup
from runner.nn.adam import Adam
from runner.nn.distributions import Distribution
from runner.nn.flat import FlatParameters, Layer


@dataclass(frozen=True)
class ActorNetwork:
    flat: FlatParameters  # it may hold more than the actor
    layers: Sequence[Layer]
    activation: str
    outputs: Callable[[Obs], Tensor]  # (N, ·) parameters of the distribution
    distribution: Distribution
    is_custom: bool  # it has a user's modules, which may behave differently in training

    def log_prob(self, batch: Transitions) -> Tensor:
        return self.distribution.log_prob(self.outputs(batch.obs), batch.action)

    def cloning_loss(self, batch: Transitions) -> Tensor:
        return self.distribution.cloning_loss(self.outputs(batch.obs), batch.action)


class Actor:
    def __init__(self, network: ActorNetwork, setup: Setup, batch_size: int) -> None:
        self.network, self.batch_size = network, batch_size
        self.encoder, self.generator = setup.encoder, setup.generator
        self.noise = network.flat.values.new_zeros(setup.n_envs, self.encoder.actions.size)

    def act(self, observations: Observations, explore: bool) -> np.ndarray:
        """(N, ·) for `ActionCodec.to_env`: a draw for each environment, or the usual actions."""
        distribution = self.network.distribution
        with torch.no_grad():
            outputs = self.network.outputs(self.encoder.obs(observations))
            if explore:
                noise = distribution.draw(self.noise, self.generator)
            else:
                noise = outputs.new_zeros(len(outputs), self.encoder.actions.size)
            return to_numpy(distribution.sample(outputs, noise))

    def cloner(self, cloning: Cloning, steps: int) -> "Cloner":
        return Cloner(self, cloning, steps)


class ActorTerms:
    """What the objective adds to the actor's loss, with the expert's rows for `steps` steps."""

    def __init__(self, actor: Actor, objective: Objective, steps: int) -> None:
        self.actor, self.objective = actor, objective
        size = (objective.cloning.batch_size or actor.batch_size) if objective.cloning else 0
        self.rows = torch.zeros(steps, size, dtype=torch.int64, device=actor.encoder.device)

    def draw(self) -> None:
        if cloning := self.objective.cloning:
            self.rows.random_(len(cloning.expert), generator=self.actor.generator)

    def added_to(self, loss: Tensor, step: int) -> Tensor:
        objective = self.objective
        if cloning := objective.cloning:
            batch = cloning.expert[self.rows[step]]
            loss = loss + cloning.weight * self.actor.network.cloning_loss(batch)
        if objective.actor_loss:
            loss = loss + objective.actor_loss_weight * objective.actor_loss()
        return loss


class Cloner:
    """Behavioural cloning: `run` makes `steps` gradient steps on the cloning loss alone."""

    def __init__(self, actor: Actor, cloning: Cloning, steps: int) -> None:
        self.terms = ActorTerms(actor, Objective(cloning=cloning), steps)
        self.adam = Adam(actor.network.flat)
        self.loss = self.adam.rate.new_zeros(())  # of the last step

    def run(self, rate: float) -> None:
        self.adam.set_rate(rate)
        self.terms.draw()
        self._descend()

    def _descend(self) -> None:
        network = self.terms.actor.network
        with training_mode(network.is_custom, network.flat.module):
            for step in range(len(self.terms.rows)):
                loss = self.terms.added_to(torch.zeros_like(self.loss), step)
                self.adam.descend(loss)
                self.loss.copy_(loss.detach())


@contextmanager
def training_mode(matters: bool, *modules: torch.nn.Module) -> Iterator[None]:
    """Gradients on, and dropout and batch normalisation too. Switching those takes time."""
    for module in modules if matters else ():
        module.train()
    try:
        with torch.enable_grad():
            yield
    finally:
        for module in modules if matters else ():
            module.eval()
