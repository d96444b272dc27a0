"""Playing a policy, and its figures: its return, if there is a reward, and its likeness."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from runner.config.schema import CommonConfig
from runner.devices.generators import own_generators
from runner.envs.episodic import Stream, derive_seed
from runner.envs.instances import Instances
from runner.envs.rollouts import Actor, play
from runner.envs.spaces import Observations, parts_by_key
from runner.envs.task import Task
from runner.errors import FAULTY_ENVIRONMENT, NotFiniteError
from runner.evaluation.distance import Reference
from runner.evaluation.episodes import Episodes
from runner.runs.record import Baselines

log = logging.getLogger(__name__)


class Evaluator:
    """It has environments and random streams of its own, and leaves training's alone."""

    baselines = Baselines()
    needs_reward = False  # so that a missing one is a fault
    before_playing: Callable[[], None] = staticmethod(lambda: None)

    def __init__(
        self,
        config: CommonConfig,
        instances: Instances,
        most_episodes: int,
        device: torch.device,
        reference: Reference | None,
        each_step: Callable[[], None] = lambda: None,
    ) -> None:
        """`most_episodes` are played at a time, and `each_step` may raise to stop."""
        self.config, self.seed, self.reference = config.eval, config.seed or 0, reference
        self.reads_flags = config.policy.select != "closest"  # in the distance
        self.width, self._device, self._each_step = instances.width, device, each_step
        self._opened, self._warned = ExitStack(), set[str]()
        with own_generators(derive_seed(self.seed, Stream.EVALUATION), device):
            self.pool = self._opened.enter_context(instances.pool(self.width(most_episodes)))
            self.task: Task = self.pool.ask("describe")  # to be laid out as the policy takes it

    def play(
        self, actor: Actor, count: int, max_steps: int, stream: Sequence[int], step: int
    ) -> Episodes:
        """`step` is that of training, for messages."""

        def check(observations: Observations) -> None:
            self._each_step()
            if not all(np.isfinite(part).all() for part in parts_by_key(observations).values()):
                raise NotFiniteError("An observation in evaluation", step, FAULTY_ENVIRONMENT)

        self.before_playing()
        pool, path = self.pool.first(self.width(count)), (self.seed, *stream)
        with own_generators(derive_seed(*path), self._device):
            steps = play(pool, actor, count, max_steps, *path, check=check)
            return Episodes.of(steps, count, self.task.codec, self.reference)

    def evaluate(self, actor: Actor, count: int, step: int = 0, cut: int | None = None) -> Episodes:
        """Every evaluation plays the same episodes' seeds. `cut` limits their steps further."""
        limit = min(self.config.max_episode_steps, cut or self.config.max_episode_steps)
        played = self.play(actor, count, limit, [Stream.EVALUATION], step)
        returns = played.column("total")
        if np.isinf(returns).any() or (self.needs_reward and np.isnan(returns).any()):
            raise NotFiniteError("The environment's reward in evaluation", step, FAULTY_ENVIRONMENT)
        if not played.column("ended").all():
            self._warn_once(
                "cut",
                f"Evaluation cut episodes off at {limit:,} steps. Give the environment a limit "
                "(env.kwargs.max_episode_steps), or raise eval.max_episode_steps.",
            )
        return played

    def returns(self, played: Episodes) -> np.ndarray | None:
        """None if the environment has no reward: it gave None, NaN or nothing but zeros."""
        returns = played.column("total")
        silent = not (played.column("rewarded").any() or self.baselines.zero_is_a_return)
        return None if silent or not np.isfinite(returns).all() else returns

    def figures(self, played: Episodes) -> dict[str, float]:
        """Named as in `Figures`. What cannot be measured is left out."""
        if not played:
            return {}
        figures: dict[str, Any] = {}
        if (returns := self.returns(played)) is not None:
            figures = {"return_mean": returns.mean(), "return_std": returns.std()}
            figures["score"] = self._score(played, returns.mean())
        if self.reference:
            figures["expert_distance"] = played.distance(self.reference, self.reads_flags)
        figures["episode_length"] = played.column("length").mean()
        figures["terminated_share"] = played.column("terminated").mean()
        figures["success_rate"] = played.success_rate
        return {name: float(value) for name, value in figures.items() if value is not None}

    def close(self) -> None:
        self._opened.close()

    def _score(self, played: Episodes, mean_return: float) -> float | None:
        """0 is a random policy and 1 the expert, if the expert is the better of the two."""
        low, high = self.baselines.random_return, self.baselines.expert_return
        if low is None or high is None or high <= low:
            return None
        if self._comparable(played):
            return (mean_return - low) / (high - low)
        experts, longest = self.baselines.expert_longest, played.column("length").max()
        self._warn_once(
            "score",
            f"There is no score: the policy's episodes last up to {longest:,} steps "
            f"and the expert's up to {experts:,}, so their returns cannot be compared. Give both "
            f"one limit: env.kwargs.max_episode_steps={experts}, and no lower "
            "eval.max_episode_steps.",
        )
        return None

    def _comparable(self, played: Episodes) -> bool:
        """Returns are sums, so they compare only if no limit gave one side more steps."""
        if not (experts := self.baselines.expert_longest):
            return True
        limit = min(self.config.max_episode_steps, self.task.max_episode_steps or np.inf)
        own, slack = played.column("length").max(), 1 + experts // 50
        unfinished = self.baselines.expert_timed_out or not played.column("ended").all()
        return not (limit <= own < experts - slack or (own > experts + slack and unfinished))

    def _warn_once(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning(warning)
