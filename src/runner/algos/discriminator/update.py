"""Training a discriminator in torch. It never waits for the device, and fits into a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from runner.algos.discriminator.batches import Batches, EndingBatches
from runner.algos.discriminator.networks import Network, absorb
from runner.algos.discriminator.settings import DiscriminatorSettings
from runner.data.transitions import Transitions
from runner.devices.graphs import Graph, eagerly
from runner.kernels.constants import EASING_RATE, WANTED_GAP
from runner.nn.adam import Adam
from runner.nn.flat import FlatParameters
from runner.nn.state import HasTensors


class Discriminator(HasTensors):
    """Descends mean softplus(−logit(expert)) + mean softplus(logit(learner)) + λ mean |∇f|².

    f is the network, and its gradient is taken at random points between expert and learner.
    """

    batches: Batches  # from `draw_from` on
    ending_batches: type[Batches] = EndingBatches
    # What the network reads of transitions, if an encoder that is not its own takes their images.
    view: Callable[[Transitions], Transitions] = staticmethod(lambda batch: batch)

    def __init__(self, network: Network, settings: DiscriminatorSettings) -> None:
        self.network, self.settings, self.adam = network, settings, Adam(FlatParameters(network))
        values = self.adam.flat.values
        self.penalty_weight = values.new_full((), settings.gradient_penalty)
        self.logits = values.new_zeros(2, settings.batch_size)  # of the last update
        self.absorbing_score = values.new_zeros(1)  # f at the absorbing state
        self._updated = False  # in this process

    def draw_from(self, batches: Batches) -> None:
        """It scores from the start, but trains only once there is a learner to tell apart."""
        self.batches = batches

    def update(self, graph: Graph = eagerly) -> None:
        """A round of `settings.updates` gradient steps."""
        for _ in range(0, self.settings.updates, self.batches.count):
            graph(self._draw_and_train)
        self._updated = True

    def _draw_and_train(self) -> None:
        self.batches.draw()
        self.train_on_batches()

    @torch.no_grad()
    def score(self, batch: Transitions) -> Tensor:
        """(N,) f, in a tensor that the caller may keep."""
        return self.network(self.network.inputs(self.view(batch)))

    def train_on_batches(self) -> None:
        size = self.batches.size
        for first in range(0, len(self.batches.mix), size):
            with torch.enable_grad():
                self.adam.descend(self._loss(slice(first, first + size)))
            self._adjust_penalty()
        self._score_absorbing()

    def _loss(self, rows: slice) -> Tensor:
        batches, network = self.batches, self.network
        sides, absorbing = (batches.expert[rows], batches.learner[rows]), batches.absorbing[:, rows]
        expert, learner = (
            absorb(network.inputs(self.view(side)), which)
            for side, which in zip(sides, absorbing, strict=True)
        )
        offsets = torch.stack([network.offset(side) for side in sides])
        scores = network([torch.cat(pair) for pair in zip(expert, learner, strict=True)])
        logits = scores.view(2, -1) + offsets.masked_fill(absorbing, 0)
        self.logits.copy_(logits.detach())
        if not self.settings.gradient_penalty:
            return _cross_entropy(logits)
        between = [
            torch.lerp(e, p, batches.mix[rows].view(-1, *[1] * (e.dim() - 1))).requires_grad_()
            for e, p in zip(expert, learner, strict=True)
        ]
        slopes = torch.autograd.grad(network(between).sum(), between, create_graph=True)
        penalty = sum(slope.square().sum() for slope in slopes) / batches.size
        return _cross_entropy(logits) + self.penalty_weight * penalty

    def _adjust_penalty(self) -> None:
        """λ grows by e^(rate × excess), where the excess is the logits' gap beyond the wanted."""
        most = self.settings.gradient_penalty
        excess = torch.sub(*self.logits.mean(1)).sub_(WANTED_GAP)
        self.penalty_weight.mul_(excess.clamp_(-1, 1).mul_(EASING_RATE).exp_())
        self.penalty_weight.clamp_(most * self.settings.penalty_floor, most)

    @torch.no_grad()
    def _score_absorbing(self) -> None:
        inputs = self.network.inputs(self.view(self.batches.expert[:1]))
        every_row = torch.ones_like(self.absorbing_score, dtype=torch.bool)
        self.absorbing_score.copy_(self.network(absorb(inputs, every_row)))

    def metrics(self) -> dict[str, Tensor]:
        if not self._updated:
            return {}
        expert_right, learner_right = (self.logits[0] > 0).float(), (self.logits[1] <= 0).float()
        return {
            "disc/loss": _cross_entropy(self.logits),
            "disc/accuracy": (expert_right + learner_right).mean() / 2,
            "disc/expert_logit": self.logits[0].mean(),
            "disc/learner_logit": self.logits[1].mean(),
            "disc/penalty_weight": self.penalty_weight,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": dict(self.network.state_dict()),
            "adam": self.adam.state_dict(),
            "absorbing_score": self.absorbing_score,
            "penalty_weight": self.penalty_weight,
        }


def _cross_entropy(logits: Tensor) -> Tensor:
    return softplus(-logits[0]).mean() + softplus(logits[1]).mean()
