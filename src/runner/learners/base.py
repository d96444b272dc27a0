"""The base class of every learner, built in or plugged in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from runner.config.schema import LearnerSettings
from runner.data.buffer import Buffer
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import SMALLEST_IMAGE, ActionCodec, Observations, has_pixels
from runner.errors import DIVERGED, FAULTY_ENVIRONMENT, NotFiniteError
from runner.learners.actor import Actor, ActorNetwork
from runner.learners.export.policy_io import PolicyIo
from runner.learners.objective import Cloning, Objective
from runner.learners.setup import Setup
from runner.learners.update import Update, choose_path, is_small_mlp
from runner.learners.warmup import resting_steps


class Learner(ABC):
    """Alternate `collect` and, whenever `due`, `update`."""

    Settings: ClassVar[type[LearnerSettings]] = LearnerSettings
    sb3_class: ClassVar[str]  # of `model` and of policy.zip: "sac" or "ppo"
    on_policy: ClassVar[bool]
    first_layers: Sequence[str]  # those that read the features

    model: Any
    actor: Actor  # from `build_actor`
    buffer: Buffer
    updater: Update
    first_update: int  # the step at which it comes

    def __init__(self, settings: Any, setup: Setup, objective: Objective) -> None:
        self.settings, self.setup, self.objective = settings, setup, objective
        self.encoder = setup.encoder
        self.io = PolicyIo(self.sb3_class_for(self.encoder.actions), settings, self.encoder)
        self.path = choose_path(settings, self.encoder, objective)
        rest = resting_steps(settings.critic_warmup, setup.total_steps, self.encoder.actions.size)
        self._resting = rest if setup.pretrained else 0
        self.steps = 0
        self.rounds = 0  # calls of `update`
        self._updated = False  # in this process, so that the updater has metrics

    @staticmethod  # noqa: B027
    def check_actions(actions: ActionCodec) -> None:
        """Raise InputError for actions that this learner cannot take."""

    @classmethod
    def sb3_class_for(cls, actions: ActionCodec) -> str:
        return cls.sb3_class

    def build_actor(self, network: ActorNetwork) -> Actor:
        parts = network, self.setup, self.settings.batch_size
        if not self.path.compiled:
            return Actor(*parts)
        from runner.learners.compiled_actor import CompiledActor

        return CompiledActor(*parts)

    def remarks(self) -> Iterator[str]:
        """What a user should know about how this learner runs."""
        yield f"Update: {self.path.description}."
        if cloning := self.objective.cloning:
            start = ", and the policy starts from cloning" if self.starts_cloned else ""
            yield f"Cloning is on: its loss has the weight {cloning.weight:g}{start}."
        parts = self.encoder.observations.vectors.values()
        frames = any(has_pixels(part.space, axes) for part in parts for axes in (2, 3))
        if frames and not (self.io.is_custom or self.encoder.observations.flat_images):
            yield f"Images under {SMALLEST_IMAGE} pixels a side are read by the MLP, not by a CNN."
        on_gpu = self.encoder.device.type == "cuda"
        if (
            on_gpu
            and not self.path.graphed
            and is_small_mlp(self.settings, self.encoder.observations)
        ):
            yield "A network this small usually trains faster with device=cpu than on the GPU."

    @property
    def starts_cloned(self) -> bool:
        cloning = self.objective.cloning
        return bool(cloning and cloning.start_steps and not self.setup.pretrained)

    @property
    def starts_skilled(self) -> bool:
        return self.starts_cloned or self.setup.pretrained

    def begin_from_a_policy(self) -> None:  # noqa: B027
        """Called once the actor is cloned or loaded, before its first step."""

    def clone_start(self, each_step: Callable[[], None]) -> None:
        """What algo=bc does in that many steps. `each_step` may raise to stop."""
        assert self.objective.cloning is not None
        steps = min(self.objective.cloning.start_steps, self.setup.total_steps)
        cloner = self.actor.cloner(Cloning(self.objective.cloning.expert), steps=1)
        for step in range(steps):
            each_step()
            cloner.run(self.settings.learning_rate * self.settings.rate_factor(step, steps))
        self.begin_from_a_policy()

    def explore(self, observations: Observations) -> np.ndarray:
        """(N, ·) actions for `ActionCodec.to_env`."""
        return self.actor.act(observations, explore=True)

    def collect(self, envs: EnvPool) -> None:
        """Take one step in every environment, and store it."""
        self.buffer.add(self.step(envs, self.checked(self.explore(envs.observations))))
        if self.objective.arrival_reward:
            newest = self.buffer.newest(len(envs))
            newest.reward.copy_(self.objective.arrival_reward(newest))

    def checked(self, samples: np.ndarray) -> np.ndarray:
        """The actor's samples as the environment's actions."""
        self._check("The policy's action", samples, DIVERGED)
        return self.encoder.actions.to_env(samples)

    def step(self, envs: EnvPool, actions: np.ndarray) -> Step:
        """It is counted and checked, and has the environment's reward only if that is asked for."""
        step = envs.step(actions)
        self.steps += len(envs)
        observed = self.encoder.observations.vector(step.next_observations)
        if envs.observations is not step.next_observations:
            observed = np.append(observed, self.encoder.observations.vector(envs.observations))
        self._check("The environment's observation", observed, FAULTY_ENVIRONMENT)
        if self.objective.uses_task_reward:
            self._check("The environment's reward", step.rewards, FAULTY_ENVIRONMENT)
            return step
        return step._replace(rewards=np.zeros(len(envs)))

    def update(self, rate_factor: float) -> None:
        self.updater.run(self.settings.learning_rate * rate_factor, self.actor_share)
        self.rounds += 1
        self._updated = True

    @property
    def actor_share(self) -> float:
        """New critics would lead a good actor astray, so it waits for them, and then eases in."""
        return min(max(self.steps / self._resting - 1, 0), 1) if self._resting else 1.0

    def temperature(self) -> Tensor | float:
        """Of the entropy in a maximum-entropy return. With no such thing, an algorithm that pays
        for entropy itself uses 1."""
        return 1.0

    def metrics(self) -> dict[str, Tensor]:
        return self.updater.metrics() if self._updated else {}

    def final_weights(self) -> dict[str, Tensor]:
        """A copy of the policy's weights, as they would be if training ended now."""
        return {name: tensor.clone() for name, tensor in self.model.policy.state_dict().items()}

    @contextmanager
    def playing(self, weights: dict[str, Tensor]) -> Iterator[Callable[[Observations], np.ndarray]]:
        """The usual actions under some `final_weights`, in the environment's units."""
        kept = Learner.final_weights(self)
        self.model.policy.load_state_dict(weights)
        try:
            yield lambda seen: self.encoder.actions.to_env(self.actor.act(seen, explore=False))
        finally:
            self.model.policy.load_state_dict(kept)

    def export(self, weights: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
        """`final_weights`, on the CPU, for a policy that works in the environment's own units."""
        weights = {name: w.cpu().clone() for name, w in (weights or self.final_weights()).items()}
        self.io.fold(weights, self.first_layers)
        return weights

    def unexport(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The reverse of `export`."""
        weights = {name: tensor.clone() for name, tensor in weights.items()}
        self.io.fold(weights, self.first_layers, undo=True)
        return weights

    def work(self) -> int:
        """Multiply-adds for one batch through the actor, roughly."""
        shapes = self.actor.network.flat.shapes
        weights = sum(shape.numel() for name, shape in shapes.items() if "value_net" not in name)
        pixels = sum(map(math.prod, self.encoder.observations.image_shapes.values()))
        return self.settings.batch_size * (weights + 256 * pixels)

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

    @property
    @abstractmethod
    def due(self) -> bool: ...

    @abstractmethod
    def sb3_settings(self) -> dict[str, Any]:
        """The arguments of the SB3 model."""
