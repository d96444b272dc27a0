"""The base class of every algorithm, built in or plugged in."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from runner.config.schema import AlgorithmSettings
from runner.data.expert import Expert
from runner.devices.graphs import never_captured
from runner.envs.pool import EnvPool
from runner.learners.base import Learner
from runner.learners.objective import Objective
from runner.learners.setup import Setup

log = logging.getLogger(__name__)


class Algorithm(ABC):
    """A run builds the policy, and then calls `build_reward`, `objective`, and `build` in turn.

    Attributes that are numbers or tensors, or that have a `state_dict`, are in every checkpoint.
    """

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    stored: ClassVar[tuple[str, ...]] = ()  # the attributes that a checkpoint must hold
    # Whether its Objective's functions may be recorded in a CUDA graph, which replays no Python.
    # It counts only for the class that sets it, because a subclass may have added any code.
    capturable: ClassVar[bool] = False
    # Whether its batches may hold residuals in place of actions. It is not inherited either.
    takes_residuals: ClassVar[bool] = False
    step_unit = "environment"  # what total_steps counts; otherwise "gradient"
    expert_queries: int | None = None  # of an algorithm that asks an expert for actions
    learner: Learner  # from `attach` on

    def __init__(self, settings: Any, setup: Setup, expert: Expert | None) -> None:
        self.settings, self.setup, self.policy = settings, setup, setup.policy
        self.encoder, self.generator = self.policy.encoder, setup.generator
        self.device = self.encoder.device
        if expert is not None:
            self.expert = expert
        self._losses: Mapping[str, Tensor] = {}
        self._first_draws = [self.generator.get_state()]  # in a list, to stay out of checkpoints
        self.build_reward()
        self._place()

    def build_reward(self) -> None:  # noqa: B027
        """Make the reward model, and all else that does not need the learner."""

    @abstractmethod
    def objective(self) -> Objective:
        """What the learner is built with. It is asked for once."""

    def attach(self, learner: Learner) -> None:
        self.learner = learner
        if learner.objective.offline:
            self.step_unit = "gradient"
        self.build()
        self._place()

    def build(self) -> None:  # noqa: B027
        """Make what needs the learner, such as a sampler of its buffer."""

    def start(self, each_step: Callable[[], None]) -> None:
        """Before a new run's first step. It draws the batches that algo=bc would with this seed."""
        if self.learner.starts_cloned:
            self.generator.set_state(*self._first_draws)
            self.learner.clone_start(each_step)

    @property
    def clones(self) -> bool:
        """Whether the policy is trained on the expert's actions."""
        return self.learner.objective.cloning is not None

    def learned_reward(self) -> dict[str, Any] | None:
        """What `runner.load_reward` and reward_from read, if there is such a thing."""
        return None

    def update(self, rate_factor: float) -> Mapping[str, Tensor]:
        """Train them before a round of the learner's updates, and return scalars to log.

        `rate_factor` falls from 1 to 0 as learner.lr_decay asks.
        """
        return {}

    def advance(self, envs: EnvPool, rate_factor: float) -> None:
        """The smallest piece of training. A checkpoint can be taken between any two."""
        self.learner.collect(envs)
        self.learner.owed += self.learner.due
        if not self.setup.robot:
            self.catch_up(rate_factor)

    def catch_up(self, rate_factor: float) -> None:
        """Make the updates that are due. On a robot, the run calls it between episodes."""
        while self.learner.owed:
            self.learner.owed -= 1
            self._losses = self.update(rate_factor)
            self.learner.update(rate_factor)

    @property
    def steps(self) -> int:
        return self.learner.total

    @property
    def first_update(self) -> int:
        """The step at which the policy is first trained."""
        return self.learner.first_update * self.setup.task.chunk

    def metrics(self) -> dict[str, Tensor]:
        """Of the latest updates, causes before their effects."""
        return {**self._losses, **self.learner.metrics()}

    def weights(self) -> dict[str, Tensor]:
        """What the algorithm learns, apart from the policy."""
        return nn.ModuleDict(self._modules()).state_dict()

    def state_dict(self) -> dict[str, Any]:
        return {
            name: part.state_dict() if hasattr(part, "state_dict") else part
            for name, part in self._parts().items()
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It raises KeyError for a part that must be there and is not."""
        for name in sorted(self._parts().keys() - state.keys()):
            if name in ("learner", *self.stored):
                raise KeyError(name)
            log.warning(
                f"The checkpoint holds nothing for the algorithm's attribute {name}, which "
                "therefore starts anew. If you renamed it, stop and give it its old name."
            )
        for name, saved in state.items():
            part: Any = getattr(self, name, None)
            if hasattr(part, "load_state_dict"):
                part.load_state_dict(saved)
            elif isinstance(part, Tensor) and part.shape == saved.shape:
                part.copy_(saved)  # an optimiser may hold it
            else:
                setattr(self, name, saved.to(self.device) if isinstance(saved, Tensor) else saved)

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.stored} | {
            name: part
            for name, part in vars(self).items()
            if hasattr(part, "state_dict") or isinstance(part, Tensor | int | float)
        }

    def _place(self) -> None:
        for module in self._modules().values():
            module.to(self.device)
        for part in vars(self).values():
            if isinstance(part, torch.optim.Optimizer):
                never_captured(part)

    def _modules(self) -> dict[str, nn.Module]:
        return {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
