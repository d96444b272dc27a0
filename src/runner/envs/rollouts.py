"""Whole episodes under a given policy: for evaluation, baselines and recording."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from runner.envs.episodic import derive_seed
from runner.envs.limits import Limits
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import Observations, Space, parts_by_key
from runner.envs.window import Memory, Window

Actor = Callable[[Observations], np.ndarray]


class Recall(NamedTuple):
    """What a policy carries from one step to the next."""

    memory: Memory | None = None  # of its window
    last: np.ndarray | None = None  # (N, ·) actions, for its limits


def recalled_step(
    act: Actor,
    window: Window | None,
    limits: Limits | None,
    observations: Observations,
    recall: Recall,
    starts: np.ndarray,
) -> tuple[np.ndarray, Recall]:
    """One step's actions. `starts` (N,) marks new episodes."""
    if window:
        actions, memory = window.step(act, observations, recall.memory, starts)
    else:
        actions, memory = act(observations), None
    if limits:
        last = np.full(actions.shape, np.nan) if recall.last is None else recall.last.astype(float)
        last[starts] = np.nan
        actions = limits.applied(actions, last)
    return actions, Recall(memory, actions.copy())


class Remembering:
    """An actor with a history, chunks or limits. `play` begins all its episodes at once."""

    def __init__(self, act: Actor, window: Window | None, limits: Limits | None) -> None:
        self._step, self.recall = partial(recalled_step, act, window, limits), Recall()

    def __call__(self, observations: Observations) -> np.ndarray:
        starts = np.zeros(count_of(observations), bool)
        actions, self.recall = self._step(observations, self.recall, starts)
        return actions


def stepwise(act: Actor, window: Window | None, limits: Limits | None) -> Actor:
    """What plays in the environment, for a policy that has this window and these limits."""
    return Remembering(act, window, limits) if window or limits else act


def random_actor(space: Space, *seed_path: int) -> Actor:
    space = copy.deepcopy(space)
    space.seed(derive_seed(*seed_path))
    return lambda observations: np.array([space.sample() for _ in range(count_of(observations))])


def count_of(observations: Observations) -> int:
    return len(next(iter(parts_by_key(observations).values())))


def play(
    pool: EnvPool,
    actor: Actor,
    episodes: int,
    max_steps: int,
    *seed_path: int,
    check: Callable[[Observations], None] = lambda _: None,
) -> Iterator[tuple[Step, dict[int, int]]]:
    """Steps, each with the episode's number for the rows that count.

    Each environment plays one episode a round, so short episodes are not over-represented.
    """
    for first in range(0, episodes, len(pool)):
        envs = pool.first(episodes - first)
        envs.start(*seed_path, first)
        if isinstance(actor, Remembering):
            actor.recall = Recall()
        observations, active = envs.observations, None
        numbers = {row: first + row for row in range(len(envs))}
        for _ in range(max_steps):
            check(observations)
            step = envs.step(actor(observations), active)
            yield step, numbers
            observations, active = step.next_observations, ~step.ended
            if not (numbers := {row: numbers[row] for row in numbers if active[row]}):
                break
