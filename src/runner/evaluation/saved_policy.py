"""Using a run's policy: measuring it, filming it, recording demonstrations and exporting it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import scipy
import torch
from stable_baselines3.common.policies import BasePolicy

from runner.config.registry import make_importable, parse_common
from runner.config.schema import CommonConfig, flatten, within
from runner.devices.determinism import determinism
from runner.devices.generators import own_generators
from runner.devices.resolve import resolve_device
from runner.devices.threads import threads
from runner.envs.factory import Env, EnvFactory
from runner.envs.instances import Instances
from runner.envs.task import Task
from runner.envs.video import write_video
from runner.errors import InputError
from runner.evaluation.distance import Reference
from runner.evaluation.episodes import success_interval
from runner.evaluation.evaluator import Evaluator
from runner.evaluation.recorder import Recorder, play_episodes
from runner.evaluation.saved_reward import Reward, reward_checkpoint
from runner.migrations.records import upgraded_info
from runner.policy.architecture import limits_of, window_of
from runner.policy.fit import as_seen_by
from runner.policy.graph_file import About, Exported, export
from runner.policy.playing import own_actor, predictor
from runner.policy.policy_file import build_policy, load_policy, policy_step
from runner.policy.standalone import StandalonePolicy, may_be_laid_out, metadata_of
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.runs.record import Figures
from runner.runs.summary import FIGURES, interval_text
from runner.system.files import Output

_TASK = ("id", "kwargs", "wrappers")  # the env settings that change what is played
_EPISODES = 20  # for a run that played none


@dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    """What cannot be measured is None. Without a reward, `returns` is empty."""

    returns: list[float]
    interval: tuple[float, float] | None  # Student's 95% interval of the mean; None for one episode
    success_interval: tuple[float, float] | None  # Wilson's 95% interval of the success rate
    policy_step: int  # the step of training that the policy is from
    episodes: int
    expert: dict[str, float | None]  # the expert's values of these figures
    env_changed: bool  # the score's scale and the expert's figures are then another environment's
    origin: str  # the file that the policy is from

    def __repr__(self) -> str:
        policy = _named(self.policy_step, self.origin)
        lines = [f"Played {policy} (episodes: {self.episodes})."]
        intervals = {"return_mean": self.interval, "success_rate": self.success_interval}
        for name, (label, form) in FIGURES.items():
            if (value := getattr(self, name)) is not None:
                line, own = f"{label.capitalize()} {value:{form}}", self.expert.get(name)
                if interval := intervals.get(name):
                    line += f", {interval_text(interval, form)}"
                lines.append(line if own is None else f"{line} (expert {own:{form}})")
        if self.env_changed:
            lines.append(
                "The score's scale and the expert's figures are from the run's own environment."
            )
        return "\n".join(lines)


def _named(step: int, origin: str) -> str:
    return f"the policy of step {step:,}, from {origin}"


@dataclass(frozen=True)
class SavedPolicy:
    folder: RunFolder
    config: CommonConfig
    device: torch.device
    factory: EnvFactory
    policy: BasePolicy
    step: int
    origin: str  # the policy's file
    env_changed: bool

    def evaluate(self, episodes: int | None = None, deterministic: bool = True) -> Evaluation:
        """With the run's own seed and number of episodes, this repeats its final evaluation."""
        config, result = self.config, self.folder.read_result()
        count = episodes or (result and result.eval_episodes) or config.eval.episodes or _EPISODES
        info, file = upgraded_info(self.folder.read_info(), {}, result), self.folder.states_file
        reference = Reference.load(file) if file.exists() else None
        with (
            closing(Instances(self.factory)) as instances,
            closing(Evaluator(config, instances, count, self.device, reference)) as evaluator,
        ):
            evaluator.task, evaluator.baselines = self._check_fit(evaluator.task), info
            played = evaluator.evaluate(own_actor(self.policy, deterministic), count)
        returns, figures, interval = evaluator.returns(played), evaluator.figures(played), None
        if returns is not None and count > 1:
            margin = float(scipy.stats.t.ppf(0.975, count - 1) * scipy.stats.sem(returns))
            interval = figures["return_mean"] - margin, figures["return_mean"] + margin
        return Evaluation(
            returns=[] if returns is None else returns.tolist(),
            interval=interval,
            success_interval=success_interval(played.success_rate, count),
            policy_step=self.step,
            episodes=count,
            env_changed=self.env_changed,
            expert=info.experts(),
            origin=self.origin,
            **figures,
        )

    def __str__(self) -> str:
        return _named(self.step, self.origin)

    def film(self, out: Output, deterministic: bool = True) -> None:
        self._check_fit(self.factory.describe())
        actor, limit = own_actor(self.policy, deterministic), self.config.eval.max_episode_steps
        write_video(self.factory, actor, self.config.seed or 0, limit, out)

    def record(self, episodes: int, recorder: Recorder, deterministic: bool = True) -> None:
        actor, limit = own_actor(self.policy, deterministic), self.config.eval.max_episode_steps
        with (
            closing(Instances(self.factory)) as instances,
            instances.pool(instances.width(episodes)) as pool,
        ):
            self._check_fit(pool.ask("describe"))
            for number, episode in play_episodes(
                pool, actor, episodes, limit, self.config.seed or 0
            ):
                recorder.add(number, episode)

    def export(self, out: Output, what: str = "policy") -> Exported:
        """The environment is built only if the policy's spaces leave its layout open."""
        space = self.policy.observation_space
        if may_be_laid_out(space):
            task = self.factory.describe()
            self._check_fit(task)
            window = window_of(self.policy)
            space = space if window and window.history > 1 else task.observation_space
        run = {"run_name": self.folder.read_info().name}
        if what == "reward":
            return Reward(reward_checkpoint(self.folder.path)).export(out, space, run)
        limits = limits_of(self.policy)
        remark = f"The file applies no limits, so apply the run's own. {limits}" if limits else ""
        about = About(str(self), run | {"step": str(self.step)} | metadata_of(self.policy), remark)
        module, actor = StandalonePolicy(self.policy), predictor(self.policy)
        return export(module, {"observation": space}, "action", actor, out, about)

    def _check_fit(self, task: Task) -> Task:
        if self.env_changed:
            task.check_steady()
        return as_seen_by(self.policy, task, "the run's policy")


@contextmanager
def open_policy(
    run: Path | str,
    device: str = "cpu",
    seed: int | None = None,
    env_function: Callable[..., Env] | None = None,
    checkpoint: bool | None = None,
    changes: Mapping[str, Any] = {},
) -> Iterator[SavedPolicy]:
    """By default, policy.zip if the run has finished, and otherwise its latest checkpoint.

    `changes` are to the settings of the environment, under dotted keys.
    """
    for key in (key for key in changes if not within(key, ["env", "eval.max_episode_steps"])):
        raise InputError(
            f"{key} cannot be changed when a policy is played. "
            "Change only the env settings and eval.max_episode_steps."
        )
    folder = RunFolder.existing(run)
    make_importable(folder.read_info().source, folder.path)
    stored = parse_common(folder.read_settings())
    seed = stored.seed if seed is None else seed
    config = stored.changed({**flatten(changes), "device": device, "seed": seed})
    changed = [key for key in _TASK if getattr(config.env, key) != getattr(stored.env, key)]
    factory = EnvFactory(config.env, None if "id" in changed else env_function)
    with playing_on(config) as where:
        policy, step, origin = policy_of(folder, checkpoint, where)
        yield SavedPolicy(folder, config, where, factory, policy, step, origin, bool(changed))


@contextmanager
def playing_on(config: CommonConfig) -> Iterator[torch.device]:
    """The device, with one thread and with generators that are seeded for the occasion."""
    assert config.seed is not None
    with determinism(config.determinism), threads(1):
        device = resolve_device(config.device).device
        with own_generators(config.seed, device):
            yield device


def policy_of(
    folder: RunFolder, checkpoint: bool | None, device: torch.device
) -> tuple[BasePolicy, int, str]:
    result = folder.read_result()
    finished = result is not None and result.status == "finished"
    if checkpoint or (checkpoint is None and not finished):
        step, state = Checkpoints(folder.checkpoints).latest()
        if state is not None and "policy" in state:  # format 1 lacks it
            return build_policy(**state["policy"], device=device), step, "the latest checkpoint"
        if checkpoint:
            raise InputError(
                f"{folder.path} has no checkpoint that holds a policy. Resume the run to get one, "
                "or leave out checkpoint=true."
            )
    file = folder.policy_file
    origin = file.name if finished else f"{file.name}, which is older than the run's last steps"
    return load_policy(file, device), policy_step(file), origin
