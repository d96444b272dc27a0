"""Training a discriminator through autograd: the reference, and the way for any network."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from runner.algos.discriminator.networks import DiscriminatorSettings, Network, absorb
from runner.data.buffer import Buffer
from runner.data.transitions import Transitions
from runner.nn.adam import Adam

# The penalty that keeps a discriminator from memorising scarce data also blinds it to small
# differences. So its weight eases while the expert's mean logit leads by less than this.
_WANTED_GAP = 1.0
_EASING_RATE = 0.02


class Batches:
    """The random part of an update, in fixed tensors. Row 0 is the expert, row 1 the learner."""

    def __init__(
        self, expert: Buffer, learner: Buffer, size: int, generator: torch.Generator
    ) -> None:
        self._generator = generator
        self._samplers = [side.sampler(size, generator) for side in (expert, learner)]
        self.expert, self.learner = (sampler.batch for sampler in self._samplers)
        new = self.expert.rows.new_zeros
        self.absorbing_share = new(2, 1)  # the chance that a sample is the absorbing state
        self.absorbing = new(2, size, dtype=torch.bool)
        self._uniform = new(3, size)
        self._chances = self._uniform[:2]
        self.mix = self._uniform[2]  # where between the two the gradient is penalised

    def draw(self) -> None:
        for sampler in self._samplers:
            sampler.draw()
        self._uniform.uniform_(generator=self._generator)
        torch.lt(self._chances, self.absorbing_share, out=self.absorbing)


class Discriminator:
    """Descends mean softplus(−logit(expert)) + mean softplus(logit(learner)) + λ mean |∇f|².

    f is the network, and its gradient is taken at random points between expert and learner.
    """

    def __init__(self, network: Network, settings: DiscriminatorSettings, batches: Batches) -> None:
        self.network, self.batches = network, batches
        self._settings = settings
        self.penalty_weight = batches.mix.new_full((), settings.gradient_penalty)
        self.logits = batches.mix.new_zeros(2, len(batches.mix))  # of the last update
        self.absorbing_score = batches.mix.new_zeros(1)  # f at the absorbing state
        self.adam = Adam(self._trained_tensors(), settings.learning_rate)
        self._updated = False  # in this process

    def update(self) -> None:
        self.batches.draw()
        self.adam.step(self.gradients())
        self._score_absorbing()
        self._adjust_penalty()
        self._updated = True

    @torch.no_grad()
    def score(self, batch: Transitions) -> Tensor:
        """(N,) f, in a tensor that the caller may keep."""
        return self.network(self.network.inputs(batch))

    def gradients(self) -> list[Tensor]:
        batches, network = self.batches, self.network
        sides = batches.expert, batches.learner
        expert, learner = (
            absorb(network.inputs(side), rows)
            for side, rows in zip(sides, batches.absorbing, strict=True)
        )
        offsets = torch.stack([network.offset(side) for side in sides])
        scores = network([torch.cat(pair) for pair in zip(expert, learner, strict=True)])
        logits = scores.view(2, -1) + offsets.masked_fill(batches.absorbing, 0)
        self.logits.copy_(logits.detach())
        loss = _cross_entropy(logits)
        if self._settings.gradient_penalty:
            between = [
                torch.lerp(e, p, batches.mix.view(-1, *[1] * (e.dim() - 1))).requires_grad_()
                for e, p in zip(expert, learner, strict=True)
            ]
            slopes = torch.autograd.grad(network(between).sum(), between, create_graph=True)
            penalty = sum(slope.square().sum() for slope in slopes) / len(batches.mix)
            loss = loss + self.penalty_weight * penalty
        return [g.contiguous() for g in torch.autograd.grad(loss, list(network.parameters()))]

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

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.adam.load_state_dict(state["adam"])
        self.absorbing_score.copy_(state["absorbing_score"])
        self.penalty_weight.copy_(state["penalty_weight"])

    def _adjust_penalty(self) -> None:
        most = self._settings.gradient_penalty
        excess = torch.sub(*self.logits.mean(1)).sub_(_WANTED_GAP)
        self.penalty_weight.mul_(excess.clamp_(-1, 1).mul_(_EASING_RATE).exp_())
        self.penalty_weight.clamp_(most * self._settings.penalty_floor, most)

    def _trained_tensors(self) -> list[Tensor]:
        return [parameter.detach() for parameter in self.network.parameters()]

    @torch.no_grad()
    def _score_absorbing(self) -> None:
        inputs = self.network.inputs(self.batches.expert[:1])
        every_row = torch.ones_like(self.absorbing_score, dtype=torch.bool)
        self.absorbing_score.copy_(self.network(absorb(inputs, every_row)))


def _cross_entropy(logits: Tensor) -> Tensor:
    return softplus(-logits[0]).mean() + softplus(logits[1]).mean()
