"""Finished episodes, and the demonstration file that holds them."""

import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from runner import demos
from runner.envs.episodic import Stream
from runner.envs.pool import EnvPool, Step, concatenate, stack, take
from runner.envs.rollouts import Actor, play
from runner.system.files import Output


def play_episodes(
    pool: EnvPool, actor: Actor, count: int, max_steps: int, seed: int, *seed_path: int
) -> Iterator[tuple[int, Step]]:
    """Each episode's number and its steps, as soon as it has ended or has been cut off."""
    played: dict[int, list[Step]] = defaultdict(list)
    for step, numbers in play(pool, actor, count, max_steps, seed, Stream.RECORDING, *seed_path):
        for row, number in numbers.items():
            played[number].append(Step(*(take(field, row) for field in step)))
            if step.ended[row] or len(played[number]) == max_steps:
                episode = Step._make(map(stack, zip(*played.pop(number), strict=True)))
                episode.ended[-1] = True
                yield number, episode


class Recorder:
    """It writes the file after each episode, unless that takes more time than playing does."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._episodes: dict[int, Step] = {}
        self.saved = 0  # the number of episodes in the file
        self._start, self._seconds_saving = time.monotonic(), 0.0

    def __len__(self) -> int:
        return len(self._episodes)

    def __str__(self) -> str:
        mean = self.return_mean()
        paid = "no rewards" if mean is None else f"a mean return of {mean:.1f}"
        return f"Recorded {self.saved} episodes with {paid} in {self._output.path}"

    def add(self, number: int, episode: Step) -> None:
        self._episodes[number] = episode
        if self._seconds_saving < 1 + (time.monotonic() - self._start) / 2:
            self.close()

    def return_mean(self) -> float | None:
        """None if the environment left a reward out."""
        returns = [episode.rewards.sum() for episode in self._episodes.values()]
        return float(np.mean(returns)) if returns and np.isfinite(returns).all() else None

    def close(self) -> None:
        """Write what the file still lacks."""
        if self.saved == len(self):
            return
        start, episodes = time.monotonic(), (self._episodes[n] for n in sorted(self._episodes))
        table = concatenate(episodes)
        with self._output.open() as scratch:
            demos.save(
                scratch,
                observations=table.observations,
                actions=table.actions,
                next_observations=table.next_observations,
                **({} if self.return_mean() is None else {"rewards": table.rewards}),
                terminals=table.terminated,
                timeouts=table.ended & ~table.terminated,
                **({} if np.isnan(table.successes).all() else {"successes": table.successes}),
            )
        self.saved = len(self)
        self._seconds_saving += time.monotonic() - start
