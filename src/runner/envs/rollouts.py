"""Whole episodes under a given policy: for evaluation, baselines and recording."""

import copy
from collections.abc import Callable, Iterator

import numpy as np

from runner.envs.episodic import derive_seed
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import Observations, Space, parts_by_key
from runner.envs.window import Memory, Window

Actor = Callable[[Observations], np.ndarray]


class Remembering:
    """An actor with a history or chunks. `play` begins all its episodes at the same time."""

    def __init__(self, window: Window, act: Actor) -> None:
        self._window, self._act = window, act
        self.memory: Memory | None = None

    def __call__(self, observations: Observations) -> np.ndarray:
        starts = np.zeros(len(next(iter(parts_by_key(observations).values()))), bool)
        actions, self.memory = self._window.step(self._act, observations, self.memory, starts)
        return actions


def stepwise(act: Actor, window: Window | None) -> Actor:
    """What plays in the environment, for a policy that has this window."""
    return Remembering(window, act) if window else act


def random_actor(space: Space, width: int, *seed_path: int) -> Actor:
    space = copy.deepcopy(space)
    space.seed(derive_seed(*seed_path))
    return lambda _: np.array([space.sample() for _ in range(width)])


def play(
    pool: EnvPool,
    actor: Actor,
    episodes: int,
    max_steps: int,
    *seed_path: int,
    check: Callable[[Observations], None] = lambda _: None,
) -> Iterator[tuple[int, Step, np.ndarray]]:
    """Steps, with their time and every row's episode number, or -1 if the row does not count.

    Each environment plays one episode a round, so short episodes are not over-represented.
    """
    for first in range(0, episodes, len(pool)):
        pool.start(*seed_path, first)
        if isinstance(actor, Remembering):
            actor.memory = None
        numbers = np.arange(first, first + len(pool))
        numbers[numbers >= episodes] = -1
        for time in range(max_steps):
            check(pool.observations)
            step = pool.step(actor(pool.observations), numbers >= 0 if time else None)
            yield time, step, numbers
            numbers = np.where(step.ended, -1, numbers)
            if (numbers < 0).all():
                break
