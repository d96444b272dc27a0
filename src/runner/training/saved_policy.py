"""Using a finished run's policy: measuring it, filming it and recording demonstrations."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from runner import demos
from runner.config.registry import make_importable, parse_common
from runner.config.schema import CommonConfig
from runner.devices.determinism import determinism
from runner.devices.generators import own_generators
from runner.devices.resolve import resolve_device
from runner.devices.threads import threads
from runner.envs.episodic import Stream
from runner.envs.factory import Env, EnvFactory
from runner.envs.pool import Step, stack, take
from runner.envs.rollouts import Actor, play, pool_for
from runner.envs.video import write_video
from runner.learners.export.policy_file import load_policy
from runner.runs.folder import RunFolder
from runner.training.evaluation import Baselines, Evaluator, policy_actor


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    return_mean: float
    interval: tuple[float, float] | None  # Student's 95% interval of the mean; None for one episode
    score: float | None


@dataclass(frozen=True)
class SavedPolicy:
    folder: RunFolder
    config: CommonConfig
    seed: int
    device: torch.device
    factory: EnvFactory
    actor: Actor

    def evaluate(self, episodes: int | None = None) -> Evaluation:
        """With the run's own seed and number of episodes, this repeats its final evaluation."""
        config = self.config.changed({} if episodes is None else {"eval.episodes": episodes})
        with closing(Evaluator(self.factory, config.eval, self.seed, self.device)) as evaluator:
            returns = evaluator.returns(self.actor)
        mean, interval, score = float(returns.mean()), None, None
        if len(returns) > 1:
            margin = float(stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns))
            interval = mean - margin, mean + margin
        if (result := self.folder.read_result()) and result.random_return is not None:
            score = Baselines(result.random_return, result.expert_return).score(mean)
        return Evaluation(returns.tolist(), mean, interval, score)

    def film(self, path: Path) -> None:
        write_video(self.factory, self.actor, self.seed, self.config.eval.max_episode_steps, path)

    def record(self, episodes: int, path: Path) -> float:
        """Write demonstrations as flat npz, and return their mean return."""
        played: list[list[Step]] = [[] for _ in range(episodes)]
        limit = self.config.eval.max_episode_steps
        with closing(pool_for(self.factory, episodes)) as pool:
            for step, numbers in play(
                pool, self.actor, episodes, limit, self.seed, Stream.RECORDING
            ):
                for row in np.flatnonzero(numbers >= 0):
                    played[numbers[row]].append(Step(*(take(field, row) for field in step)))
        table = Step._make(map(stack, zip(*chain(*played), strict=True)))
        table.ended[np.cumsum([len(rows) for rows in played]) - 1] = True  # also where we cut
        demos.save(
            path,
            observations=table.observations,
            actions=table.actions,
            next_observations=table.next_observations,
            rewards=table.rewards,
            terminals=table.terminated,
            timeouts=table.ended & ~table.terminated,
        )
        return float(table.rewards.sum() / episodes)


@contextmanager
def open_policy(
    run: Path | str,
    device: str = "cpu",
    seed: int | None = None,
    env_function: Callable[..., Env] | None = None,
) -> Iterator[SavedPolicy]:
    folder = RunFolder.existing(run)
    make_importable(folder.read_source(), folder.path)
    config = parse_common(folder.read_settings())
    config = config.changed({"device": device, "seed": config.seed if seed is None else seed})
    assert config.seed is not None
    with determinism(config.determinism), threads(1):
        where = resolve_device(config.device).device
        with own_generators(config.seed, where):
            actor = policy_actor(load_policy(folder.policy_file, where))
            factory = EnvFactory(config.env, env_function)
            yield SavedPolicy(folder, config, config.seed, where, factory, actor)
