"""`learners.cloning` on the kernels."""

from typing import Any

import numpy as np
import torch

from runner.kernels import actor as kernels
from runner.learners.cloning import Cloner, CloningTerm
from runner.nn.compiled import adam_state, build_head, shared
from runner.policy.compiled import actor_mlp


def cloning_term(term: CloningTerm) -> kernels.CloningTerm:
    cloning = term.cloning
    return kernels.CloningTerm(
        actor_mlp(term.actor, term.rows.shape[1]),
        build_head(term.actor.distribution),
        shared(cloning.expert.rows.contiguous() if cloning else torch.zeros(0, 0)),
        shared(term.rows),
        shared(torch.as_tensor(cloning.weight if cloning else 0, dtype=torch.float32)),
        np.float32(cloning.robust if cloning else 0),
        shared(term.kept),
    )


class CompiledCloner(Cloner):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._arguments = cloning_term(self.term), adam_state(self.adam), shared(self.loss)
        self._room = np.zeros(self.term.actor.io.encoder.observations.size, np.float32)

    def _descend(self) -> None:
        kernels.clone(*self._arguments, np.float32(self.sparsity), self._room)
