"""Tasks of the kinds that people demonstrate. Use them as `goal_tasks:Name-v0`."""

import json
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

from runner import demos


class Arm(gymnasium.Env):
    """Two joints bring a hand to a goal. There is no reward, and the expert moves gently."""

    observation_space = spaces.Box(-np.inf, np.inf, (8,), np.float32)
    action_space = spaces.Box(-3, 3, (2,), np.float32)

    def __init__(self, log=None):
        self.log = log and Path(log)  # every call is a line there

    def note(self, call):
        """With a file `log`.fault, the call that would be that line raises, once."""
        if not self.log:
            return
        fault = self.log.with_suffix(".fault")
        if fault.exists() and len(calls(self.log)) >= int(fault.read_text()):
            fault.unlink()
            raise RuntimeError("protective stop")
        with self.log.open("a") as file:
            file.write(json.dumps(call) + "\n")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.note("reset")
        self.joints, self.rates = self.np_random.normal([0.2, 1.4], 0.05), np.zeros(2)
        self.goal = hand(self.np_random.uniform([-0.3, 0.9], [0.9, 1.9]))
        return self.observe(), {}

    def observe(self):
        return np.float32([*self.joints, *self.rates, *self.goal, *self.goal - hand(self.joints)])

    def step(self, action):
        self.note(action.tolist())
        self.rates, self.joints = action, self.joints + 0.1 * action
        arrived = np.linalg.norm(self.goal - hand(self.joints)) < 0.02
        return self.observe(), None, False, False, {"is_success": arrived}

    def expert(self):
        slopes = [(hand(self.joints + 1e-4 * e) - hand(self.joints)) / 1e-4 for e in np.eye(2)]
        rates = 2 * np.linalg.solve(np.transpose(slopes), self.goal - hand(self.joints))
        return np.float32(rates * min(1, 0.5 / np.abs(rates).max()))


def calls(log):
    """What an arm has been through: "reset", or an action."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return list(map(json.loads, lines))


def episodes_in(log):
    """The (T, 2) actions after each reset. The arm must have been the only one."""
    episodes = []
    for call in calls(log):
        episodes.append([]) if call == "reset" else episodes[-1].append(call)
    return [np.reshape(each, (-1, 2)) for each in episodes]


def counts_in(log):
    resets = (all_calls := calls(log)).count("reset")
    return len(all_calls) - resets, resets


def hand(joints):
    directions = np.exp(1j * np.cumsum(joints))
    return np.array([directions.real.sum(), directions.imag.sum()]) / 2


class BlindPole(CartPoleEnv):
    """It shows no velocities, which its expert knows."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(-5, 5, (2,), np.float32)

    def reset(self, **kwargs):
        state, info = super().reset(**kwargs)
        return state[::2], info

    def step(self, action):
        state, *others = super().step(action)
        return state[::2], *others

    def expert(self):
        _, speed, angle, turning = self.state
        return int(0.2 * speed + 4 * angle + turning > 0)


class Clock(gymnasium.Env):
    """It shows its episode's step and the last action, and ends after `length` steps."""

    observation_space = spaces.Box(-9, 99, (2,), np.float32)
    taken = 0  # by all instances

    def __init__(self, length=5, succeeds=False, actions=1):
        self.length, self.succeeds = length, succeeds
        self.action_space = spaces.Box(-9, 9, (actions,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.time, Clock.taken = self.time + 1, Clock.taken + 1
        ended = self.time == self.length
        info = {"is_success": ended and self.succeeds}
        return np.float32([self.time, action[0]]), 1.0, ended, False, info

    def expert(self):
        return np.full(self.action_space.shape, self.time + 1, np.float32)


class Wheel(gymnasium.Env):
    """A hand lags behind its target, and should follow a mark on a wheel whose angle wraps.

    It shows the hand's place and that angle. The third action grips on the wheel's upper half.
    """

    observation_space = spaces.Box(-400, 400, (3,), np.float32)
    action_space = spaces.Box(np.float32([0, 0, -1]), np.float32([100, 100, 1]))

    def __init__(self, period=2 * np.pi, lag=0.5):
        self.period, self.lag = period, lag

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.turns = self.np_random.uniform(10, 90, 2), self.np_random.uniform()
        return self.observe(), {}

    def observe(self):
        return np.float32([*self.hand, (self.turns % 1 - 0.5) * self.period])

    def way(self):
        angle = 2 * np.pi * self.turns
        return 50 + 30 * np.array([np.cos(angle), np.sin(angle)]) - self.hand

    def step(self, action):
        self.hand, self.turns = action[:2] + self.lag * (self.hand - action[:2]), self.turns + 0.01
        return self.observe(), -np.linalg.norm(self.way()), False, False, {}

    def expert(self):
        return np.float32([*self.hand + 0.2 * self.way(), np.sign(0.5 - self.turns % 1)])


class InParts(gymnasium.ObservationWrapper):
    """The wheel's observation as a Dict, in the order of `keys`. A camera shows the mark."""

    def __init__(self, env, keys):
        super().__init__(env)
        parts = {key: spaces.Box(-400, 400, (n,)) for key, n in (("hand", 2), ("angle", 1))}
        parts["camera"] = spaces.Box(0, 255, (36, 36, 1), np.uint8)
        self.observation_space = spaces.Dict([(key, parts[key]) for key in keys])

    def observation(self, seen):
        frame = np.zeros((36, 36, 1), np.uint8)
        row, column = (int(16 + 12 * wave(seen[2])) for wave in (np.sin, np.cos))
        frame[row : row + 4, column : column + 4] = 255
        parts = {"hand": seen[:2], "angle": seen[2:], "camera": frame}
        return {key: parts[key] for key in self.observation_space}


for _kind, _limit in ((Arm, 40), (BlindPole, 200), (Clock, 9), (Wheel, 50)):
    gymnasium.register(f"{_kind.__name__}-v0", _kind, max_episode_steps=_limit)


def recorded(name, episodes, first_seed=0, **kwargs):
    """Settings for that task, with its expert's demonstrations in the current folder."""
    env, rows = gymnasium.make(f"{name}-v0", disable_env_checker=True, **kwargs), []
    for seed in range(first_seed, first_seed + episodes):
        now, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = env.unwrapped.expert()
            then, reward, terminated, truncated, info = env.step(action)
            rows.append((now, action, then, terminated, truncated, reward, info.get("is_success")))
            now, ended = then, terminated or truncated
    names = "observations", "actions", "next_observations", "terminals", "timeouts"
    columns = zip((*names, "rewards", "successes"), zip(*rows, strict=True), strict=True)
    path = Path(f"{name}{first_seed or ''}.npz").resolve()
    demos.save(path, **{key: np.array(column) for key, column in columns if column[0] is not None})
    return ["env=custom", f"env.id=goal_tasks:{name}-v0", f"demos.path={path}"]


def resting(observation):
    return np.zeros(2)
