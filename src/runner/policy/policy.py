"""A policy is a value: whoever needs another one, such as a candidate, holds a copy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor

from runner.devices.generators import own_generators
from runner.devices.transfer import to_numpy
from runner.envs import rollouts
from runner.envs.spaces import Observations
from runner.policy.actor import Actor, PpoActor, SacActor
from runner.policy.io import PolicyIo, Weights


class Policy:
    """An SB3 model whose networks work in normalised units, with the encoder that gives them those.

    `arguments` are the model's. With `compiled`, it acts through a kernel.
    """

    def __init__(self, io: PolicyIo, arguments: Mapping[str, Any], compiled: bool) -> None:
        self.io, self.arguments, self.compiled = io, arguments, compiled
        self.encoder = encoder = io.encoder
        squashed = io.trained.learner == "sac"
        unused = {"buffer_size": 1} if squashed else {}
        self.model = io.trained.model(encoder.device, **{**arguments, **unused})
        self.network = network = self.model.policy
        network.set_training_mode(False)
        self.actor: Actor = (
            SacActor(network, io) if squashed else PpoActor(network, io, encoder.actions)
        )
        if compiled:
            from runner.policy.compiled import CompiledActing

            self._kernel = CompiledActing(self.actor)

    def act(self, observations: Observations) -> np.ndarray:
        """The most likely actions. Both they and `observations` are in the environment's units."""
        return self.encoder.actions.to_env(self.sample(observations))

    def player(self) -> rollouts.Actor:
        """`act` for the environment itself, where that has a history, chunks, images or limits."""
        vision = self.io.vision
        act = (lambda observations: self.act(vision(observations))) if vision else self.act
        return rollouts.stepwise(act, self.io.exported.window, self.io.exported.limits)

    def sample(self, observations: Observations, noise: Tensor | None = None) -> np.ndarray:
        """(N, ·) for `ActionCodec.to_env`, under `noise` (N, A) from the actor's distribution."""
        return self.encoder.as_actions(observations, self._drawn(observations, noise))

    def _drawn(self, observations: Observations, noise: Tensor | None) -> np.ndarray:
        if self.compiled:
            return self._kernel(self.encoder.normalised(observations), noise)
        with torch.no_grad():
            outputs = self.actor.outputs(self.encoder.obs(observations))
            if noise is None:
                noise = outputs.new_zeros(len(outputs), self.encoder.actions.size)
            return to_numpy(self.actor.distribution.sample(outputs, noise))

    def weights(self) -> Weights:
        """Its own tensors, by SB3's names."""
        return dict(self.network.state_dict())

    def copy(self, weights: Weights | None = None) -> "Policy":
        """With these weights, or else with its own. It draws from no generator."""
        with own_generators(0, self.encoder.device):
            twin = Policy(self.io, self.arguments, self.compiled)
        twin.network.load_state_dict(weights or self.weights())
        return twin

    def follow(self, other: "Policy") -> None:
        """Take all from `other` but the actor's parameters: its critics, and any statistics."""
        own, theirs = set(map(id, self.actor.flat.parameters)), other.weights()
        for name, tensor in self.network.state_dict(keep_vars=True).items():
            if id(tensor) not in own:
                tensor.detach().copy_(theirs[name])

    def exported_weights(self) -> Weights:
        """On the CPU, for a stock SB3 policy that works in the environment's own units."""
        return self.io.fold(self.weights())

    def exported(self) -> BasePolicy:
        """That policy, on this one's device."""
        with own_generators(0, self.encoder.device):
            stock = self.io.exported.policy(self.encoder.device)
        stock.load_state_dict(self.exported_weights())
        return stock
