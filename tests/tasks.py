"""Small real environments for the tests, with scripted experts. Use them as `tasks:Name-v0`."""

import functools
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    """Steer a point to a goal. Arriving ends the episode, and every step costs 1."""

    observation_space = spaces.Box(-1, 1, (4,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-0.9, 0.9, (2, 2))
        return self.observe(), {}

    def observe(self):
        return np.concatenate([self.point, self.goal]).astype(np.float32)

    def move(self, action):
        return action

    def step(self, action):
        assert self.action_space.contains(action), action
        self.point = np.clip(self.point + 0.1 * self.move(action), -1, 1)
        return self.observe(), *self.judge(np.linalg.norm(self.goal - self.point)), False, {}

    def judge(self, distance):
        return -1.0, bool(distance < 0.12)

    def expert(self):
        return np.clip(10 * (self.goal - self.point), -1, 1).astype(np.float32)


class Hover(Reach):
    """Go to the goal and stay. It never terminates, and the cost is the distance."""

    def judge(self, distance):
        return -float(distance), False


class Offset(Hover):
    """Actions in [2, 10] × [-0.5, 0], and observations far from unit scale."""

    observation_space = spaces.Box(0, 2000, (4,))
    action_space = spaces.Box(np.float32([2, -0.5]), np.float32([10, 0]))

    def observe(self):
        return 1000 + 300 * super().observe()

    def move(self, action):
        return (action - [6, -0.25]) / [4, 0.25]

    def expert(self):
        return (super().expert() * [4, 0.25] + [6, -0.25]).astype(np.float32)


class Keyed(Hover):
    """A Dict observation, whose Discrete part says whether the controls are reversed."""

    observation_space = spaces.Dict(
        {
            "point": spaces.Box(-1, 1, (2,)),
            "goal": spaces.Box(-1, 1, (2,)),
            "mirror": spaces.Discrete(2),
        }
    )

    def reset(self, *, seed=None, options=None):
        self.mirror = 0
        super().reset(seed=seed)
        self.mirror = int(self.np_random.integers(2))
        return self.observe(), {}

    def observe(self):
        return {
            "point": np.float32(self.point),
            "goal": np.float32(self.goal),
            "mirror": self.mirror,
        }

    def move(self, action):
        return -action if self.mirror else action

    def expert(self):
        return self.move(super().expert())


class Joystick(Hover):
    action_space = spaces.MultiDiscrete([3, 3])

    def move(self, action):
        return action - 1

    def expert(self):
        return np.rint(super().expert()).astype(np.int64) + 1


class Buttons(Hover):
    action_space = spaces.MultiBinary(2)

    def move(self, action):
        return 2 * action - 1

    def expert(self):
        return (super().expert() > 0).astype(np.int8)


class Pixels(Hover):
    """Bring a bright square to the middle, seeing only the picture."""

    def __init__(self, size=36, channels_first=False, channels=1):
        """With no channels, a frame has no axis for them."""
        self.size, self.channels_first, self.channels = size, channels_first, channels
        shape = (channels, size, size) if channels_first else (size, size, channels)
        self.observation_space = spaces.Box(0, 255, tuple(filter(None, shape)), np.uint8)

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.goal = np.zeros(2)
        return observation, info

    def observe(self):
        side = self.size // 6
        row, column = np.rint((self.point + 1) / 2 * (self.size - side)).astype(int)
        image = np.zeros((self.size, self.size), np.uint8)
        image[row : row + side, column : column + side] = 255
        planes = [image // (1 + channel) for channel in range(self.channels)]
        return np.stack(planes, 0 if self.channels_first else 2) if planes else image


class Cockpit(Pixels):
    """A Dict with an image between two vectors."""

    def __init__(self, channels=1):
        super().__init__(channels=channels)
        self.observation_space = spaces.Dict(
            {
                "altitude": spaces.Box(0, 100, (1,)),
                "camera": self.observation_space,
                "point": spaces.Box(-1, 1, (2,)),
            }
        )

    def observe(self):
        return {
            "altitude": np.float32([50 + 10 * self.point[0]]),
            "camera": super().observe(),
            "point": np.float32(self.point),
        }


class Corridor(gymnasium.Env):
    """A Discrete observation: walk to the right end."""

    observation_space = spaces.Discrete(8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(4))
        return self.cell, {}

    def step(self, action):
        self.cell = max(0, self.cell + 2 * int(action) - 1)
        return self.cell, -1.0, self.cell == 7, False, {}

    def expert(self):
        return 1


class Faulty(Hover):
    """Goes wrong once an instance has taken `after` steps."""

    def __init__(self, fault, after=0):
        self.fault, self.left = fault, after

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left < 0:
            if self.fault == "crash":
                raise ZeroDivisionError("the simulator broke")
            if self.fault == "hang":
                Path("hanging").touch()
                time.sleep(600)
            if self.fault == "reward":
                reward = np.nan
            if self.fault == "observation":
                observation[0] = np.nan
            if self.fault == "global_noise":
                observation += np.float32(np.random.normal(0, 0.01, 4))  # noqa: NPY002
        return observation, reward, *rest


class Rewardless(gymnasium.RewardWrapper):
    def __init__(self, env, value=None):
        super().__init__(env)
        self.value = value

    def reward(self, reward):
        return self.value


class Reporting(gymnasium.Wrapper):
    """Says in `info` whether the episode has terminated."""

    def __init__(self, env, key="is_success"):
        super().__init__(env)
        self.key = key

    def step(self, action):
        *outcome, _ = self.env.step(action)
        return *outcome, {self.key: outcome[2]}


class Reversed(gymnasium.ObservationWrapper):
    """The same Dict, with its keys in the opposite order."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Dict(list(env.observation_space.items())[::-1])

    def observation(self, observation):
        return {key: observation[key] for key in self.observation_space}


class Negated(gymnasium.RewardWrapper):
    def reward(self, reward):
        return -reward


for _task in (Reach, Hover, Offset, Keyed, Joystick, Buttons, Pixels, Cockpit, Corridor, Faulty):
    gymnasium.register(
        f"{_task.__name__}-v0", _task, max_episode_steps=40, disable_env_checker=True
    )


@functools.cache
def expert_arrays(name, episodes=20, **kwargs):
    """The scripted expert's transitions, in the flat layout."""
    env = gymnasium.make(f"{name}-v0", **kwargs)
    rows = []
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        ended = False
        while not ended:
            action = env.unwrapped.expert()
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append(
                (observation, action, following, reward, terminated, truncated and not terminated)
            )
            observation, ended = following, terminated or truncated

    def column(values):
        if isinstance(values[0], dict):
            return {key: np.array([value[key] for value in values]) for key in values[0]}
        return np.array(values)

    names = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")
    return dict(zip(names, map(column, zip(*rows, strict=True)), strict=True))


def any_expert(observation):
    """Reach's expert, or some torque for Pendulum."""
    if len(observation) == 3:
        return -observation[2:] / 4
    return np.clip(10 * (observation[2:] - observation[:2]), -1, 1)
