"""Environments with the habits of real ones. Use them as `odd_tasks:Name-v0`."""

import ctypes
import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from tasks import Hover, Reach


class Shared(Hover):
    """Every instance drives the one simulator. With `noisy`, no episode ever repeats."""

    def __init__(self, noisy=False):
        self.noisy = noisy

    point = property(lambda _: Shared.where, lambda _, value: setattr(Shared, "where", value))

    def move(self, action):
        return action + self.noisy * np.random.default_rng().normal(0, 0.01, 2)


class Noisy(Hover):
    """It ignores its seed, and shares nothing."""

    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng()
        return super().reset()


class Robot(Hover):
    """It can be open once at a time, and writes what is done to it in robot.log."""

    def __init__(self):
        Path("robot.lock").touch(exist_ok=False)
        self.note("O")

    def note(self, letter):
        with Path("robot.log").open("a") as file:
            file.write(letter)

    def reset(self, *, seed=None, options=None):
        self.note("R")
        return super().reset(seed=seed)

    def step(self, action):
        self.note(".")
        return super().step(action)

    def close(self):
        self.note("C")
        Path("robot.lock").unlink()


class Curriculum(Hover):
    """The controls grow weaker with every episode and every step."""

    episodes = steps = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed=seed)

    def move(self, action):
        self.steps += 1
        return action / (self.episodes + self.steps / 100)


class SavedCurriculum(Curriculum):
    def state_dict(self):
        return {"episodes": np.int64(self.episodes), "steps": (self.steps,)}

    def load_state_dict(self, state):
        self.episodes, (self.steps,) = state["episodes"], state["steps"]


class Gauge(Hover):
    """The observation is one number with no axis, alone or in a Dict."""

    def __init__(self, keyed=False):
        self.keyed, box = keyed, spaces.Box(-1, 1, ())
        self.observation_space = spaces.Dict({"x": box}) if keyed else box

    def observe(self):
        return {"x": np.float32(self.point[0])} if self.keyed else np.float32(self.point[0])


class Stuck(Hover):
    """Once an instance has taken `after` steps, it exits or hangs."""

    def __init__(self, how, after):
        self.how, self.left = how, after

    def step(self, action):
        self.left -= 1
        if self.left < 0:
            if self.how == "exit":
                sys.exit(0)
            Path(f"hanging-{os.getpid()}").touch()
            while self.how == "python":
                time.sleep(600)
            mutex = ctypes.create_string_buffer(64)  # locked twice, with the interpreter held
            for _ in range(2):
                ctypes.PyDLL(None).pthread_mutex_lock(mutex)
        return super().step(action)


class Unpaid(Reach):
    """It has no reward, and says whether the goal was reached."""

    def step(self, action):
        observation, _, arrived, truncated, _ = super().step(action)
        return observation, None, arrived, truncated, {"is_success": arrived}


class Far(gymnasium.ObservationWrapper):
    """Observations in float64 and far from zero, as map coordinates are."""

    def __init__(self, env, offset):
        super().__init__(env)
        self.offset = offset
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape, float)

    def observation(self, observation):
        return observation.astype(float) + self.offset


for _task in (Shared, Noisy, Robot, Curriculum, SavedCurriculum, Gauge, Stuck, Unpaid):
    gymnasium.register(f"{_task.__name__}-v0", _task, max_episode_steps=10)


def odd(name, **kwargs):
    extras = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return ["env=custom", f"env.id=odd_tasks:{name}-v0", *extras]
