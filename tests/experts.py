"""Functions to record, and wrappers that change what an environment reports."""

import os

import gymnasium
import numpy as np


def reach(observation):
    point, goal = observation.reshape(2, 2).copy()
    observation[:] = 0  # which must not reach the recording
    return list(10 * (goal - point))


def keyed(observation):
    direction = -1 if observation["mirror"] else 1
    return np.clip(10 * direction * (observation["goal"] - observation["point"]), -1, 1)


def balance(observation):
    return observation[2] > 0


def halfway(observation):
    return 0.5


def forgetful(observation):
    pass


class Unpaid(gymnasium.Wrapper):
    """It has no reward, and reports success on an episode's last step only."""

    def __init__(self, env, reward=None):
        super().__init__(env)
        self.reward = reward

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        info = {"is_success": terminated} if terminated or truncated else {}
        return observation, self.reward, terminated, truncated, info


class Interrupting(gymnasium.Wrapper):
    """It sends its own process a signal in the middle of the third episode."""

    def __init__(self, env, signal):
        super().__init__(env)
        self.signal, self.ended = signal, 0

    def step(self, action):
        if self.ended == 2:
            os.kill(os.getpid(), self.signal)
        outcome = super().step(action)
        self.ended += outcome[2] or outcome[3]
        return outcome
