"""Several environments, stepped together."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.envs.factory import EnvFactory
from runner.envs.task import Observations
from runner.envs.workers import LocalWorker, SubprocessWorker


class Step(NamedTuple):
    """One transition of each environment, in the environment's own units."""

    observations: Observations
    actions: np.ndarray
    next_observations: Observations  # the true successor, even where an episode ended
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated


class EnvPool:
    observations: Observations  # what to act on next

    def __init__(self, factory: EnvFactory, size: int) -> None:
        worker = SubprocessWorker if factory.config.subprocess else LocalWorker
        self._workers = [worker(factory) for _ in range(size)]

    def __len__(self) -> int:
        return len(self._workers)

    def start(self, *seed_path: int) -> None:
        paths = [(*seed_path, index) for index in range(len(self))]
        self.observations = stack(self._call("start", paths))

    def step(self, actions: np.ndarray) -> Step:
        following, rewards, terminated, ended, current = zip(
            *self._call("step", actions), strict=True
        )
        step = Step(
            self.observations,
            actions,
            stack(following),
            np.array(rewards),
            np.array(terminated),
            np.array(ended),
        )
        self.observations = stack(current) if any(ended) else step.next_observations
        return step

    def state(self) -> list[dict[str, Any]]:
        for worker in self._workers:
            worker.send("state")
        return [worker.receive() for worker in self._workers]

    def restore(self, states: Sequence[Mapping[str, Any]]) -> bool:
        """Call `start` first. False if an environment had to begin a new episode."""
        current, exact = zip(*self._call("restore", states), strict=True)
        self.observations = stack(current)
        return all(exact)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _call(self, method: str, arguments: Sequence[Any] | np.ndarray) -> list[Any]:
        for worker, argument in zip(self._workers, arguments, strict=True):
            worker.send(method, argument)
        return [worker.receive() for worker in self._workers]


def stack(observations: Sequence[Any]) -> Observations:
    if isinstance(observations[0], dict):
        return {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return np.array(observations)


def take(observations: Observations, rows: Any) -> Any:
    if isinstance(observations, dict):
        return {key: values[rows] for key, values in observations.items()}
    return observations[rows]
