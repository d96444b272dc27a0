"""Episodes of real environments, whose states move as real ones do, and slips in saving them."""

from dataclasses import replace
from functools import cache

import gymnasium
import numpy as np

from demos.samples import Episode, flat, join
from runner.config.schema import EnvConfig
from runner.envs.factory import EnvFactory
from runner.envs.instances import Instances
from runner.envs.probe import take_probe

LIMIT = 40


def settings_of(name, **kwargs):
    rest = {"wrappers": [], "n_envs": 1, "subprocess": False, "instances": 1, "probe_steps": 500}
    rest |= {"robot": False, "action_range": None, "action_change": None, "untrained_start": False}
    return EnvConfig(id=name, kwargs=kwargs, vector=False, **rest)


def probed(name, **kwargs):
    """The task as a run sees it."""
    instances = Instances(EnvFactory(settings_of(name, **kwargs)))
    task = instances.factory.describe()
    return replace(task, probe=take_probe(instances, task, 0))


SWING, POLE = (probed(name, max_episode_steps=LIMIT) for name in ("Pendulum-v1", "CartPole-v1"))


@cache
def _episode(name, seed):
    env = gymnasium.make(name, max_episode_steps=LIMIT)
    env.action_space.seed(seed)
    observations, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
    while not ended:
        actions.append(env.action_space.sample())
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        ended = terminated or truncated
    arrays = np.array(observations), np.array(actions), np.float32(rewards)
    return Episode(*arrays, terminated and not truncated)


def play(task, seeds=(0, 1, 2)):
    """Pendulum's episodes reach the step limit, and most of CartPole's terminate before it."""
    return [_episode(task.name, seed) for seed in seeds]


def done(episodes):
    return join([episode.flag(True) for episode in episodes])


def ids(episodes):
    return np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])


def last_steps(episodes, count):
    return join([np.arange(len(episode))[::-1] < count for episode in episodes])


def leaked(episodes):
    """Each episode's last next observation is the following episode's first."""
    arrays = flat(episodes)
    following = np.r_[arrays["observations"][1:], arrays["next_observations"][-1:]]
    return arrays | {"next_observations": following}


def with_reset_rows(episodes):
    """As Gymnasium's vector environments give them: the step after an end only resets."""
    parts = [flat(episodes[:1])]
    for before, episode in zip(episodes, episodes[1:], strict=False):  # noqa: RUF007
        row = {name: np.zeros_like(array[:1]) for name, array in parts[0].items()}
        row |= {"observations": before.observations[-1:], "actions": episode.actions[-1:]}
        parts += [row | {"next_observations": episode.observations[:1]}, flat([episode])]
    return join(parts)


def rlds(episodes):
    """T + 1 rows an episode. The last has the final observation, the flags and no real action."""
    parts = []
    for episode in episodes:
        last = np.arange(len(episode) + 1) == len(episode)
        parts.append(
            {
                "observations": episode.observations,
                "actions": np.r_[episode.actions, np.zeros_like(episode.actions[:1])],
                "rewards": np.r_[episode.rewards, np.float32([0])],
                "is_first": last[::-1],
                "is_last": last,
                "is_terminal": last & episode.terminated,
            }
        )
    return join(parts)
