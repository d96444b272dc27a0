"""The base class of every learner, built in or plugged in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runner.config.schema import LearnerSettings
from runner.data.buffer import Buffer
from runner.data.transitions import Obs
from runner.devices.transfer import to_device, to_numpy
from runner.envs.batched_pool import BatchedPool
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import ActionCodec, Observations
from runner.errors import DIVERGED, FAULTY_ENVIRONMENT, NotFiniteError
from runner.learners.batched import TensorCollector, stand_ins
from runner.learners.cloning import Cloner, make_cloner
from runner.learners.objective import Cloning, Objective
from runner.learners.setup import Setup
from runner.learners.update import Update
from runner.policy.policy import Policy


class Learner(ABC):
    """It trains `policy`. Alternate `collect` and, whenever `due`, `update`.

    A subclass defines `due`, and the attributes that have no value here.
    """

    Settings: ClassVar[type[LearnerSettings]] = LearnerSettings
    sb3_class: ClassVar[str]  # of the policy and of policy.zip: "sac" or "ppo"
    on_policy: ClassVar[bool]
    capturable: ClassVar[bool] = False  # as for an Algorithm,
    takes_residuals: ClassVar[bool] = False  # and so is this

    buffer: Buffer
    updater: Update
    first_update: int  # the step at which it comes

    def __init__(self, settings: Any, setup: Setup, objective: Objective) -> None:
        self.settings, self.setup, self.objective = settings, setup, objective
        self.policy, self.path = setup.policy, setup.path
        self.model, self.encoder = self.policy.model, self.policy.encoder
        self.noise = self.policy.actor.flat.values.new_zeros(
            setup.n_envs, self.encoder.actions.size
        )
        self.steps = 0  # a chunk counts once here,
        self._further_steps = 0  # and its other steps here, less the rows that only reset
        self.rounds = 0  # calls of `update`
        self.owed = 0  # rounds that are due, and wait for a robot's episode to end
        self._checked: Observations | None = None
        self._updated = False  # in this process, so that the updater has metrics

    @property
    def total(self) -> int:
        """The steps that count towards total_steps."""
        return self.steps + self._further_steps

    @classmethod
    def sb3_class_for(cls, actions: ActionCodec) -> str:
        """It raises InputError for actions that this learner cannot take."""
        return cls.sb3_class

    @staticmethod
    def build_critic(settings: Any, policy: Policy) -> nn.Module | None:
        """One that is no part of the SB3 policy. It is initialised right after that."""
        return None

    def remarks(self) -> Iterator[str]:
        """What a user should know about how this learner runs."""
        yield f"Update: {self.path.description}."
        if cloning := self.objective.cloning:
            start = ", and the policy starts from cloning" if self.starts_cloned else ""
            yield f"Cloning is on: its loss has the weight {cloning.weight:.4g}{start}."

    @property
    def starts_cloned(self) -> bool:
        cloning = self.objective.cloning
        return bool(cloning and cloning.start_steps and not self.setup.pretrained)

    @property
    def starts_skilled(self) -> bool:
        return self.starts_cloned or self.setup.pretrained

    @property
    def is_guided(self) -> bool:
        """Whether its actor is kept from following new critics at once."""
        return self.setup.pretrained

    def cloner(self, cloning: Cloning, steps: int) -> Cloner:
        return make_cloner(self.setup, cloning, steps)

    def clone_start(self, each_step: Callable[[], None]) -> None:
        """What algo=bc does in that many steps. `each_step` may raise to stop."""
        assert self.objective.cloning is not None
        steps = min(
            self.objective.cloning.start_steps, max(self.setup.total_steps, self.setup.clone.steps)
        )
        cloning = Cloning.alone(self.objective.cloning.expert, self.setup.clone)
        cloner = self.cloner(cloning, steps=1)
        for step in range(steps):
            each_step()
            cloner.run(self.settings.learning_rate * self.settings.rate_factor(step, steps))

    def explore(self, observations: Observations) -> np.ndarray:
        """(N, ·) actions for `ActionCodec.to_env`."""
        noise = self.policy.actor.distribution.draw(self.noise, self.setup.generator)
        return self.policy.sample(observations, noise)

    def collect(self, envs: EnvPool) -> None:
        """Take one step in every environment, and store it."""
        plain = envs.plain
        if isinstance(plain, BatchedPool) and self._stays_on_device(plain):
            self._collect_tensors(plain)
        else:
            self.buffer.add(self.step(envs, self.checked(self.explore(self.observe(envs)))))
        if isinstance(plain, BatchedPool) and (count := len(plain) - plain.taken):
            idle = plain.idle_rows.to(self.encoder.device)
            sources = on_host = stand_ins(to_device(plain.idle, torch.device("cpu")), count)
            if idle.device.type != "cpu":
                sources = stand_ins(idle, count)
            self.replace_newest(sources, to_numpy(on_host))
        if self.objective.arrival_reward:
            newest = self.buffer.newest(len(envs))
            newest.reward.copy_(self.objective.arrival_reward(newest))

    def explore_tensors(self, obs: Obs) -> Tensor:
        """`explore` for a simulator on the run's device."""
        actor = self.policy.actor
        noise = actor.distribution.draw(self.noise, self.setup.generator)
        return actor.distribution.sample(actor.outputs(obs), noise)

    def replace_newest(self, sources: Tensor, on_host: np.ndarray) -> None:
        """A row that only reset its copy is no transition, so another copy's takes its place."""
        self.buffer.replace_newest(sources, on_host)

    def _stays_on_device(self, envs: BatchedPool) -> bool:
        _ = envs.tensors  # only a reset shows what the simulator gives
        is_here = envs.simulator.gives_tensors and envs.simulator.device == self.noise.device
        return is_here and self._takes_tensors

    @cached_property
    def _takes_tensors(self) -> bool:
        """A history is kept on the host, and so is an `explore` with no twin in its class."""
        owner = next(kind for kind in type(self).__mro__ if "explore" in vars(kind))
        return "explore_tensors" in vars(owner) and not self.setup.task.window

    @cached_property
    def _collect_tensors(self) -> TensorCollector:
        return TensorCollector(self)

    def count(self, envs: EnvPool) -> None:
        """The step that has just been taken."""
        self.steps += len(envs)
        self._further_steps += envs.taken - len(envs)

    def observe(self, envs: EnvPool) -> Observations:
        """What to act on, checked."""
        self._check_observations(observations := envs.observations)
        return observations

    def cut(self, rows: np.ndarray) -> None:
        """The episodes of these environments were abandoned, so their latest steps end them."""
        if self.buffer.size and rows.any():
            ended = self.buffer.newest(len(rows)).ended
            ended.masked_fill_(to_device(rows, ended.device), 1)

    def checked(self, samples: np.ndarray) -> np.ndarray:
        """The policy's samples as the environment's actions."""
        self._check("The policy's action", samples, DIVERGED)
        return self.encoder.actions.to_env(samples)

    def step(self, envs: EnvPool, actions: np.ndarray) -> Step:
        """It is counted and checked, and has the environment's reward only if that is asked for."""
        step = envs.step(actions)
        self.count(envs)
        self._check_observations(step.next_observations)
        if self.objective.success_goes_on and np.count_nonzero(step.terminated):
            step = step._replace(terminated=step.terminated & (step.successes != 1))
        if self.objective.uses_task_reward:
            self._check("The environment's reward", step.rewards, FAULTY_ENVIRONMENT)
            return step
        return step._replace(rewards=np.zeros(len(envs)))

    def clone(self, cloner: Cloner, rate_factor: float) -> dict[str, Tensor]:
        """Run `cloner`, and give its metrics. In an offline run its steps are the run's."""
        cloner.run(self.settings.learning_rate * rate_factor)
        self.steps += len(cloner.term.rows) * self.objective.offline
        return {"train/bc_loss": cloner.loss}

    def update(self, rate_factor: float) -> None:
        self.updater.run(self.settings.learning_rate * rate_factor, self.actor_share)
        self.rounds += 1
        self._updated = True

    @property
    def actor_share(self) -> float:
        """Of the learning rate. New critics would lead a skilled actor astray, so it is 0
        while they train alone, and rises to 1 over as many steps again."""
        if not self.is_guided:
            return 1.0
        alone = self.settings.warmup_steps(self.setup.total_steps, self.encoder.actions.size)
        return min(max(self.total / alone - 1, 0), 1) if alone else 1.0

    def temperature(self) -> Tensor | float:
        """Of the entropy in a maximum-entropy return. With no such thing, an algorithm that pays
        for entropy itself uses 1."""
        return 1.0

    def metrics(self) -> dict[str, Tensor]:
        return self.updater.metrics() if self._updated else {}

    @property
    def kept(self) -> Policy:
        """The policy whose actor a `snapshot` has."""
        return self.policy

    def current(self) -> Policy:
        """The policy that would be saved if training ended now. Training goes on changing it."""
        return self.policy

    def snapshot(self) -> Policy:
        return self.current().copy()

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "further_steps": self._further_steps,
            "rounds": self.rounds,
            "owed": self.owed,
            "policy": self.policy.weights(),
            "updater": self.updater.state_dict(),
            "buffer": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.rounds = state["steps"], state["rounds"]
        self._further_steps, self.owed = state["further_steps"], state["owed"]
        self.policy.network.load_state_dict(state["policy"])
        self.updater.load_state_dict(state["updater"])
        self.buffer.load_state_dict(state["buffer"])

    def _check_observations(self, observations: Observations) -> None:
        if observations is not self._checked:
            observed, self._checked = self.encoder.observations.vector(observations), observations
            self._check("The environment's observation", observed, FAULTY_ENVIRONMENT)

    def _check(self, quantity: str, values: np.ndarray, remedy: str) -> None:
        if np.count_nonzero(np.isfinite(values)) < values.size:  # `all` takes twice as long
            raise NotFiniteError(quantity, self.total, remedy)

    @property
    @abstractmethod
    def due(self) -> bool: ...
