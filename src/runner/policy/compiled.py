"""Acting through a kernel, on the actor's own memory."""

import numpy as np
from torch import Tensor

from runner.kernels.actor import act
from runner.kernels.mlp import Mlp
from runner.nn.compiled import build_head, build_mlp, shared
from runner.policy.actor import Actor


def actor_mlp(actor: Actor, batch_size: int) -> Mlp:
    return build_mlp(actor.flat, actor.layers, actor.io.trained.activation_fn, batch_size)


class CompiledActing:
    def __init__(self, actor: Actor) -> None:
        self._actor, self._head = actor, build_head(actor.distribution)
        actions = actor.io.encoder.actions
        self._noise_size, self._size = actions.size, len(actions.categories) or actions.size
        self._rooms: dict[int, Mlp] = {}  # by batch size

    def __call__(self, vectors: np.ndarray, noise: Tensor | None) -> np.ndarray:
        if (count := len(vectors)) not in self._rooms:
            self._rooms[count] = actor_mlp(self._actor, count)
        drawn = np.zeros((count, self._noise_size), np.float32) if noise is None else shared(noise)
        actions = np.empty((count, self._size), np.float32)
        act(self._rooms[count], self._head, vectors, drawn, actions)
        return actions
