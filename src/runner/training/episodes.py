"""Playing whole episodes to judge a policy, on environments and random streams of their own."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from runner.devices.generators import own_generators
from runner.envs.episodic import Stream, derive_seed
from runner.envs.instances import Instances
from runner.envs.rollouts import Actor, play
from runner.envs.spaces import Observations
from runner.envs.task import Task
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.training.distance import Reference


@dataclass(frozen=True)
class Episodes:
    """Each array has one entry an episode."""

    returns: np.ndarray  # NaN where a reward was None or NaN
    rewarded: np.ndarray  # whether a reward was anything but zero
    lengths: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated, and not cut off by us
    successes: np.ndarray  # the last that the environment reported, or NaN
    states: list[np.ndarray]  # (T, F) each, up to the reference's horizon

    def distance(self, reference: Reference) -> float:
        return reference.distance(
            self.states, self.terminated & (self.lengths <= reference.horizon)
        )


class Player:
    """It has environments for `most_episodes` side by side, and leaves training's streams alone."""

    def __init__(
        self,
        instances: Instances,
        most_episodes: int,
        seed: int,
        device: torch.device,
        reference: Reference | None = None,
    ) -> None:
        self.seed, self.reference = seed, reference
        self.width, self._device, self._opened = instances.width, device, ExitStack()
        with own_generators(derive_seed(seed, Stream.EVALUATION), device):
            self.pool = self._opened.enter_context(instances.pool(self.width(most_episodes)))
            self.task: Task = self.pool.ask("describe")  # to be laid out as the policy takes it

    def play(
        self,
        actor: Actor,
        count: int,
        max_steps: int,
        stream: Sequence[int],
        step: int = 0,
        each_step: Callable[[], None] = lambda: None,
    ) -> Episodes:
        """`step` is for messages, and `each_step` may raise to stop."""

        def checked(observations: Observations) -> np.ndarray:
            parts = observations.values() if isinstance(observations, dict) else [observations]
            if not all(np.isfinite(part).all() for part in parts):
                raise NotFiniteError("An observation in evaluation", step, FAULTY_ENVIRONMENT)
            return actor(observations)

        pool, path, reference = (
            self.pool.first(self.width(count)),
            (self.seed, *stream),
            self.reference,
        )
        columns, states, codec = [], [], self.task.codec
        with own_generators(derive_seed(*path), self._device):
            for time, played, numbers in play(pool, checked, count, max_steps, *path):
                each_step()
                flags = played.terminated, played.ended, played.successes
                columns.append((numbers, played.rewards, *flags))
                if reference and time < reference.horizon:
                    states.append((numbers, reference.features(codec, played.observations)))
        numbers, *others = map(np.concatenate, zip(*columns, strict=True))
        rewards, terminated, ended, successes = (_split(each, numbers, count) for each in others)
        features = []
        if states:
            numbers, rows = map(np.concatenate, zip(*states, strict=True))
            features = _split(rows, numbers, count)
        return Episodes(
            np.array([each.cumsum()[-1] for each in rewards]),
            np.array([each.any() for each in rewards]),
            np.array([len(each) for each in rewards]),
            np.array([each[-1] for each in terminated]),
            np.array([each[-1] for each in ended]),
            np.array([np.append(np.nan, each[~np.isnan(each)])[-1] for each in successes]),
            features,
        )

    def close(self) -> None:
        self._opened.close()


def _split(rows: np.ndarray, numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """Each episode's rows, in order. Those with the number −1 belong to none."""
    order = np.argsort(numbers, kind="stable")
    return np.split(rows[order], np.searchsorted(numbers[order], np.arange(count)))[1:]
