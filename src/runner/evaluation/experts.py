"""Recording experts that are no run of ours: an SB3 model, a function, or a person."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from runner.config.schema import CommonConfig
from runner.envs.controls import KeyMap
from runner.envs.factory import EnvFactory
from runner.envs.instances import new_pool
from runner.envs.pool import EnvPool, Step
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.envs.task import Task
from runner.errors import InputError, require
from runner.evaluation.recorder import Recorder, play_episodes
from runner.evaluation.saved_policy import playing_on
from runner.policy.named_expert import actor_of, load_player, names_a_file


def record_policy(
    policy: Any,
    config: CommonConfig,
    factory: EnvFactory,
    episodes: int,
    recorder: Recorder,
    deterministic: bool,
) -> None:
    """`policy` is a function, an SB3 model, or the name of one. Its episodes come one by one."""
    assert config.seed is not None
    is_name = isinstance(policy, str)
    if is_name and Path(policy).expanduser().is_dir():
        raise InputError(
            f"policy={policy} is a folder. For a run's policy, write run={policy}, or pass "
            "runner.load(folder) in Python."
        )
    if not (deterministic or (names_a_file(policy) if is_name else hasattr(policy, "predict"))):
        raise InputError("deterministic= goes only with a run or an SB3 model. Leave it out.")
    with playing_on(config) as device, _one_environment(factory) as (pool, task):
        if is_name:
            actor = load_player(policy, task, "policy", device, deterministic).act
        else:
            actor = actor_of(policy, task, deterministic)
        limit = config.eval.max_episode_steps
        for number, episode in play_episodes(pool, actor, episodes, limit, config.seed):
            recorder.add(number, episode)


def record_keyboard(
    config: CommonConfig,
    factory: EnvFactory,
    episodes: int,
    recorder: Recorder,
    keys: Mapping[Any, Any] | None,
    fps: float | None,
) -> None:
    """Until the person has kept that many episodes, or stops."""
    require("pygame", "keyboard", "policy=keyboard")
    from runner.envs.keyboard import Discarded, Keyboard, Stopped

    assert config.seed is not None
    name, seed, limit = config.env.id, config.seed, config.eval.max_episode_steps
    env = factory.rendering()
    as_built = config.env.model_copy(update={"kwargs": {}, "wrappers": [], "subprocess": False})
    with (
        _one_environment(EnvFactory(as_built, lambda: env)) as (pool, _),
        closing(Keyboard(env, name, KeyMap(env, name, keys), fps)) as keyboard,
        suppress(Stopped),
    ):
        attempts = count()
        while len(recorder) < episodes:
            keyboard.prepare(f"Episode {len(recorder) + 1} of {episodes}")
            finished: list[Any] = []
            try:
                finished += play_episodes(pool, keyboard.act, 1, limit, seed, next(attempts))
                keyboard.confirm(_outcome(finished[0][1]))
            except Discarded:
                finished.clear()
            finally:  # an interruption keeps an episode that the person has not judged yet
                for _, episode in finished:
                    recorder.add(len(recorder), episode)


@contextmanager
def _one_environment(factory: EnvFactory) -> Iterator[tuple[EnvPool, Task]]:
    """It is refused now if training would refuse it later."""
    with closing(new_pool(factory, 1)) as pool:
        task = pool.ask("describe")
        ObservationCodec(task.observation_space)
        ActionCodec(task.action_space)
        task.check_steady()
        yield pool, task


def _outcome(episode: Step) -> str:
    steps, total = f"{len(episode.rewards)} steps", episode.rewards.sum()
    return f"{steps}, return {total:.1f}" if np.isfinite(total) else steps
