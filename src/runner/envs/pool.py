"""Several environments, stepped together."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.envs.factory import EnvFactory
from runner.envs.spaces import Observations
from runner.envs.workers import LocalWorker, SubprocessWorker


class Step(NamedTuple):
    """One transition of each environment, in the environment's own units."""

    observations: Observations
    actions: np.ndarray
    next_observations: Observations  # the true successor, even where an episode ended
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    successes: np.ndarray = np.empty(0)  # 1, 0, or NaN where the environment does not say


class EnvPool:
    observations: Observations  # what to act on next
    just_reset: bool  # whether an environment has taken no step since its reset
    taken: int  # the environments' steps in the last call of `step`, which chunks make more

    def __init__(self, factory: EnvFactory, size: int) -> None:
        self._kind: Any = SubprocessWorker if factory.config.subprocess else LocalWorker
        self._workers: list[Any] = []
        try:
            for _ in range(size):
                self._workers.append(self._kind(factory))
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._workers)

    @property
    def plain(self) -> "EnvPool":
        """These environments without any history or chunks."""
        return self

    def first(self, count: int) -> "EnvPool":
        """A pool of the first few of these environments. It is not to be closed."""
        part = copy.copy(self)
        part._workers = self._workers[:count]
        return part

    def start(self, *seed_path: int) -> None:
        self.observations = stack(self._call("start", self._paths(seed_path)))
        self.just_reset = True

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """An environment that is not `active` rests, and its last outcome is given again."""
        if active is None or active.all():
            self._outcomes = self._call("step", actions)
        else:
            rows = np.flatnonzero(active)
            for row in rows:
                self._workers[row].send("step", actions[row])
            for row in rows:
                self._outcomes[row] = self._workers[row].receive()
        following, rewards, terminated, ended, current, successes = zip(
            *self._outcomes, strict=True
        )
        step = Step(
            self.observations,
            actions,
            stack(following),
            np.array(rewards),
            np.array(terminated),
            np.array(ended),
            np.array(successes),
        )
        self.just_reset, self.taken = any(ended), len(self)
        self.observations = stack(current) if self.just_reset else step.next_observations
        return step

    def ask(self, method: str, *args: Any) -> Any:
        """What a method of the first environment returns."""
        self._workers[0].send(method, *args)
        return self._workers[0].receive()

    def state(self) -> list[dict[str, Any]]:
        for worker in self._workers:
            worker.send("state")
        return [worker.receive() for worker in self._workers]

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        """Go on from `states`. False if an environment had to begin a new episode."""
        for worker, path, state in zip(self._workers, self._paths(seed_path), states, strict=True):
            worker.send("restore", path, state)
        current, exact = zip(*(worker.receive() for worker in self._workers), strict=True)
        self.observations, self.restored = stack(current), np.array(exact)
        self.just_reset = not all(exact) or any(not len(state["actions"]) for state in states)
        return all(exact)

    def close(self) -> None:
        self._kind.close_all(self._workers)

    def _paths(self, seed_path: Sequence[int]) -> list[tuple[int, ...]]:
        return [(*seed_path, index) for index in range(len(self))]

    def _call(self, method: str, arguments: Sequence[Any] | np.ndarray) -> list[Any]:
        for worker, argument in zip(self._workers, arguments, strict=True):
            worker.send(method, argument)
        return [worker.receive() for worker in self._workers]


def stack(observations: Sequence[Any]) -> Observations:
    if isinstance(observations[0], dict):
        return {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return np.array(observations)


def concatenate(steps: Iterable[Step]) -> Step:
    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return np.concatenate(parts)

    return Step._make(map(joined, zip(*steps, strict=True)))


def take(observations: Observations, rows: Any) -> Any:
    if isinstance(observations, dict):
        return {key: values[rows] for key, values in observations.items()}
    return observations[rows]
