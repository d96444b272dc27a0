"""What an algorithm may ask of a learner, and what SAC and PPO share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runner.config import PpoConfig, SacConfig
from runner.devices.transfer import to_numpy
from runner.envs.pool import EnvPool
from runner.envs.spaces import SMALLEST_IMAGE, ActionCodec, has_pixels
from runner.errors import DIVERGED, FAULTY_ENVIRONMENT, NotFiniteError
from runner.learners.buffer import Buffer
from runner.learners.encoder import Encoder
from runner.learners.objective import Objective
from runner.learners.policy_io import PolicyIo
from runner.learners.transitions import Obs, Transitions

# An estimate: below this `work`, launching kernels one by one takes longer than the CPU's sums.
_GPU_PAYS_FROM = 8_000_000


class Learner(ABC):
    """Alternate `collect` and, whenever `due`, `update`."""

    model: Any
    buffer: Buffer
    updater: Any
    on_policy: bool
    first_layers: list[str]  # those that read the features
    first_update: int  # the step at which it comes

    def __init__(self, config: SacConfig | PpoConfig, encoder: Encoder) -> None:
        self.encoder = encoder
        self.gamma = config.gamma
        self.objective = Objective()
        self.io = PolicyIo(config, encoder)
        self.steps = 0
        self.rounds = 0  # calls of `update`
        self.updated = False  # in this process, so that the updater has metrics
        self.graphed = False
        self.why_not_fast = None
        if not config.fast:
            self.why_not_fast = "learner.fast=false"
        elif config.features_extractor_class is not None:
            self.why_not_fast = "the fast update does not cover a custom features extractor"
        elif encoder.observations.image_shapes:
            self.why_not_fast = "the fast update does not cover CNNs"
        self.fast = self.why_not_fast is None

    @staticmethod  # noqa: B027
    def check_actions(actions: ActionCodec) -> None:
        """Raise InputError for actions that this learner cannot take."""

    def remarks(self) -> Iterator[str]:
        """What a user should know about how this learner runs."""
        if self.fast:
            yield "Update: fast" + (", replayed as a CUDA graph." if self.graphed else ".")
        else:
            yield f"Update: SB3's own ({self.why_not_fast})."
        if any(has_pixels(part.space) for part in self.encoder.observations.vectors.values()):
            yield f"Images under {SMALLEST_IMAGE} pixels a side are read by the MLP, not by a CNN."
        on_gpu = self.encoder.device.type == "cuda"
        if on_gpu and not self.graphed and self.work() < _GPU_PAYS_FROM:
            yield "A network this small usually trains faster with device=cpu than on the GPU."

    def replay_also(self, transitions: Transitions) -> None:  # noqa: B027
        """An offer of others' transitions, which only an off-policy learner can take up."""

    def collect(self, envs: EnvPool) -> None:
        """Take one step in every environment, and store it."""
        with torch.no_grad():
            samples = to_numpy(self._explore(self.encoder.obs(envs.observations)))
        self._check("The policy's action", samples, DIVERGED)
        step = envs.step(self.encoder.actions.to_env(samples))
        self.steps += len(envs)
        observed = self.encoder.observations.vector(step.next_observations)
        if envs.observations is not step.next_observations:
            observed = np.append(observed, self.encoder.observations.vector(envs.observations))
        self._check("The environment's observation", observed, FAULTY_ENVIRONMENT)
        if self.objective.true_reward:
            self._check("The environment's reward", step.rewards, FAULTY_ENVIRONMENT)
        else:
            step = step._replace(rewards=np.zeros(len(envs)))
        self.buffer.add(step)

    def update(self, rate_factor: float) -> None:
        try:
            self._update(rate_factor)
        except FloatingPointError as error:
            raise NotFiniteError(str(error), self.steps) from None
        self.rounds += 1
        self.updated = True

    @torch.enable_grad()
    def cloning_gradients(self, batch: Transitions) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The cloning loss, and its gradient for each of `actor_parameters`."""
        loss = self.cloning_loss(batch)
        return loss.detach(), torch.autograd.grad(
            loss, self.actor_parameters(), materialize_grads=True
        )

    def metrics(self) -> dict[str, Tensor]:
        return self.updater.metrics() if self.updated else {}

    def export(self) -> dict[str, Tensor]:
        """CPU weights for the policy that takes raw observations and acts in the task's units."""
        weights = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self._final_weights().items()
        }
        self.io.fold(weights, self.first_layers)
        return weights

    def work(self) -> int:
        """Multiply-adds for one batch through the actor, roughly."""
        weights = sum(parameter.numel() for parameter in self.actor_parameters())
        pixels = sum(map(math.prod, self.encoder.observations.image_shapes.values()))
        return self.model.batch_size * (weights + 256 * pixels)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "rounds": self.rounds,
            "policy": dict(self.model.policy.state_dict()),
            "updater": self.updater.state_dict(),
            "buffer": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.rounds = state["steps"], state["rounds"]
        self.model.policy.load_state_dict(state["policy"])
        self.updater.load_state_dict(state["updater"])
        self.buffer.load_state_dict(state["buffer"])

    def _check(self, quantity: str, values: np.ndarray, remedy: str) -> None:
        if not np.isfinite(values).all():
            raise NotFiniteError(quantity, self.steps, remedy)

    def _final_weights(self) -> dict[str, Tensor]:
        return self.model.policy.state_dict()

    @property
    @abstractmethod
    def due(self) -> bool: ...

    @abstractmethod
    def log_prob(self, batch: Transitions) -> Tensor:
        """(N,) log π(a|s), with Box actions measured in [-1, 1]."""

    @abstractmethod
    def cloning_loss(self, batch: Transitions) -> Tensor:
        """How far the actor is from the batch's actions."""

    @abstractmethod
    def actor_parameters(self) -> list[nn.Parameter]: ...

    @abstractmethod
    def sb3_settings(self) -> dict[str, Any]:
        """The arguments of the SB3 model."""

    @abstractmethod
    def _explore(self, obs: Obs) -> Tensor:
        """(N, ·) actions for `ActionCodec.to_env`."""

    @abstractmethod
    def _update(self, rate_factor: float) -> None: ...
