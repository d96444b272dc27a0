"""Using a run's policy: measuring it, filming it and recording demonstrations."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from stable_baselines3.common.policies import BasePolicy

from runner import demos
from runner.config.registry import make_importable, parse_common
from runner.config.schema import CommonConfig
from runner.devices.determinism import determinism
from runner.devices.generators import own_generators
from runner.devices.resolve import resolve_device
from runner.devices.threads import threads
from runner.envs.episodic import Stream
from runner.envs.factory import Env, EnvFactory
from runner.envs.instances import Instances
from runner.envs.pool import Step, stack, take
from runner.envs.rollouts import Actor, play
from runner.envs.video import write_video
from runner.errors import InputError
from runner.learners.export.policy_file import build_policy, load_policy, policy_step
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import EXPERT_FIGURES, RunFolder
from runner.runs.summary import FIGURES
from runner.training.distance import Reference
from runner.training.episodes import Player
from runner.training.evaluation import Baselines, Evaluator, policy_actor


@dataclass(frozen=True)
class Evaluation:
    """What cannot be measured is None. Without a reward, `returns` is empty."""

    returns: list[float]
    return_mean: float | None
    interval: tuple[float, float] | None  # Student's 95% interval of the mean; None for one episode
    score: float | None
    policy_step: int  # the step of training that the policy is from
    episodes: int
    expert_distance: float | None
    episode_length: float | None
    terminated_share: float | None
    success_rate: float | None
    expert: dict[str, float | None]  # the expert's values of these figures


@dataclass(frozen=True)
class SavedPolicy:
    folder: RunFolder
    config: CommonConfig
    seed: int
    device: torch.device
    factory: EnvFactory
    actor: Actor
    step: int
    origin: str  # the policy's file

    def evaluate(self, episodes: int | None = None) -> Evaluation:
        """With the run's own seed and number of episodes, this repeats its final evaluation."""
        config = self.config.changed({} if episodes is None else {"eval.episodes": episodes})
        result, info = self.folder.read_result(), self.folder.read_info()
        known = (vars(result) if result else {}) | info
        baselines = Baselines(known.get("random_return"), known.get("expert_return"))
        file, count = self.folder.states_file, config.eval.episodes
        reference = Reference.load(file) if file.exists() else None
        with (
            closing(Instances(self.factory)) as instances,
            closing(Player(instances, count, self.seed, self.device, reference)) as player,
        ):
            zero_counts = info.get("zero_is_a_return", True)
            evaluator = Evaluator(player, config.eval, False, zero_counts, baselines)
            played = evaluator.play(self.actor)
        returns, figures, interval = evaluator.returns(played), evaluator.figures(played), None
        if returns is not None and count > 1:
            margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(returns))
            interval = figures["return_mean"] - margin, figures["return_mean"] + margin
        return Evaluation(
            returns=[] if returns is None else returns.tolist(),
            interval=interval,
            policy_step=self.step,
            episodes=count,
            expert={name: known.get(field) for name, field in EXPERT_FIGURES.items()},
            **{name: figures.get(name) for name in FIGURES},
        )

    def __str__(self) -> str:
        return f"the policy of step {self.step:,}, from {self.origin}"

    def film(self, path: Path) -> None:
        write_video(self.factory, self.actor, self.seed, self.config.eval.max_episode_steps, path)

    def record(self, episodes: int, path: Path) -> float:
        """Write demonstrations as flat npz, and return their mean return."""
        played: list[list[Step]] = [[] for _ in range(episodes)]
        limit = self.config.eval.max_episode_steps
        with (
            closing(Instances(self.factory)) as instances,
            instances.pool(instances.width(episodes)) as pool,
        ):
            for _, step, numbers in play(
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
            **({} if np.isnan(table.rewards).any() else {"rewards": table.rewards}),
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
    checkpoint: bool | None = None,
) -> Iterator[SavedPolicy]:
    """By default, policy.zip if the run has finished, and otherwise its latest checkpoint."""
    folder = RunFolder.existing(run)
    make_importable(folder.read_source(), folder.path)
    config = parse_common(folder.read_settings())
    config = config.changed({"device": device, "seed": config.seed if seed is None else seed})
    assert config.seed is not None
    with determinism(config.determinism), threads(1):
        where = resolve_device(config.device).device
        with own_generators(config.seed, where):
            policy, step, origin = _load(folder, checkpoint, where)
            actor = policy_actor(policy)
            factory = EnvFactory(config.env, env_function)
            yield SavedPolicy(folder, config, config.seed, where, factory, actor, step, origin)


def _load(
    folder: RunFolder, checkpoint: bool | None, device: torch.device
) -> tuple[BasePolicy, int, str]:
    result = folder.read_result()
    finished = result is not None and result.status == "finished"
    if checkpoint or (checkpoint is None and not finished):
        step, state = Checkpoints(folder.checkpoints).latest()
        if state is not None and "policy" in state:  # those of version 0.2 lack it
            return build_policy(**state["policy"], device=device), step, "the latest checkpoint"
        if checkpoint:
            raise InputError(
                f"{folder.path} has no checkpoint that holds a policy. Resume the run to get one, "
                "or leave out checkpoint=true."
            )
    file = folder.policy_file
    origin = file.name if finished else f"{file.name}, which is older than the run's last steps"
    return load_policy(file, device), policy_step(file), origin
