"""GAIL's discriminator on vectors, with the gradients written out. Columns are samples."""

import torch
from torch import Tensor

from runner.algos.discriminator.networks import ABSORBING_FLAG, DiscriminatorSettings, GailNetwork
from runner.algos.discriminator.update import Batches, Discriminator
from runner.data.transitions import Transitions
from runner.nn.mlp import FlatParameters, Workspace, layers_of


class FastDiscriminator(Discriminator):
    def __init__(
        self, network: GailNetwork, settings: DiscriminatorSettings, batches: Batches
    ) -> None:
        self.flat = FlatParameters([layers_of(network.scorer.mlp)], settings.activation_fn)
        super().__init__(network, settings, batches)
        self._vectors = network.vectors
        self._mlp, size = self.flat.mlps[0], len(batches.mix)
        self._scoring: dict[int, Workspace] = {}  # by batch size
        self._absorbing = Workspace(self._mlp, 1)
        self._absorbing.input.zero_()[-1].fill_(ABSORBING_FLAG)

        # The columns are the expert's samples, the learner's, and the points between them.
        self._pass = Workspace(self._mlp, 3 * size)
        self._expert, self._learner, self._between = self._pass.input.split(size, dim=1)
        self._samples = self._pass.input[:, : 2 * size]
        self._is_absorbing = batches.absorbing.view(-1)
        self._sample_logits = self._pass.output[0, : 2 * size]
        self._d_logits = self._pass.output_gradient[0, : 2 * size]
        self._labels = torch.zeros_like(self._d_logits)
        self._labels[:size].fill_(1)
        self._hidden = [hidden[:, 2 * size :] for hidden in self._pass.hidden]
        self._deltas = [delta[:, 2 * size :] for delta in self._pass.deltas]
        self._weights = [weight[:, :-1] for weight in self._mlp.weights]
        self._weight_gradients = [gradient[:, :-1] for gradient in self._mlp.gradients]

    def score(self, batch: Transitions) -> Tensor:
        if len(batch) not in self._scoring:
            self._scoring[len(batch)] = Workspace(self._mlp, len(batch), backward_columns=0)
        scoring = self._scoring[len(batch)]
        self._fill(scoring.input, batch)
        return scoring.forward()[0].clone()

    def gradients(self) -> list[Tensor]:
        self._fill(self._expert, self.batches.expert)
        self._fill(self._learner, self.batches.learner)
        torch.where(self._is_absorbing, self._absorbing.input, self._samples, out=self._samples)
        torch.lerp(self._expert, self._learner, self.batches.mix, out=self._between)
        self._pass.forward()
        self.logits.view(-1).copy_(self._sample_logits)

        # Cross-entropy has ∂/∂logit = σ(logit) − label. The points between get 1, so that the same
        # sweep leaves ∂f/∂(pre-activation) in their columns.
        size = len(self.batches.mix)
        torch.sigmoid(self._sample_logits, out=self._d_logits).sub_(self._labels).div_(size)
        self._deltas[-1].fill_(1)
        self._pass.propagate()
        direct = self._differentiate_penalty(self.penalty_weight * (2 / size))
        self._pass.weight_gradients()
        for gradient, term in zip(self._weight_gradients, direct, strict=True):
            gradient.add_(term)
        return [self.flat.gradient]

    def _differentiate_penalty(self, scale: Tensor) -> list[Tensor]:
        """Backpropagate λ mean |∇f|² through the sweep that computed ∇f.

        That sweep was δ(l) = (W(l+1)ᵀ δ(l+1)) · slope(h(l)), ending in ∇f = W(1)ᵀ δ(1). The weights
        appear in it directly, which gives the terms returned, and through the slopes, which gives
        ordinary deltas. Those are left in the columns of the points between.
        """
        deltas, hidden = self._deltas, self._hidden
        tangent = torch.mm(self._pass.transposed[0], deltas[0]).mul_(scale)
        direct, pushed = [], []
        for layer, h in enumerate(hidden):
            direct.append(torch.mm(deltas[layer], tangent.T))
            pushed.append(torch.mm(self._weights[layer], tangent))
            tangent = self._mlp.times_slope(pushed[layer], h, out=torch.empty_like(pushed[layer]))
        direct.append(tangent.sum(1))

        deltas[-1].zero_()
        for layer in reversed(range(len(hidden))):
            if self._mlp.activation == "relu":  # its slope is constant
                deltas[layer].zero_()
                continue
            above = torch.mm(self._pass.transposed[layer + 1], deltas[layer + 1])
            self._mlp.times_slope(above, hidden[layer], out=above)
            bend = pushed[layer].mul_(deltas[layer])  # tanh's slope 1 − h² has the derivative −2h
            torch.addcmul(above, bend, hidden[layer], value=-2, out=deltas[layer])
        return direct

    def _fill(self, columns: Tensor, batch: Transitions) -> None:
        row = 0
        for vector in self._vectors(batch):
            columns[row : row + vector.shape[1]].copy_(vector.T)
            row += vector.shape[1]
        columns[row].zero_()

    def _trained_tensors(self) -> list[Tensor]:
        return [self.flat.values]

    def _score_absorbing(self) -> None:
        self.absorbing_score.copy_(self._absorbing.forward()[0])
