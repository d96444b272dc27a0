"""A batched simulator in torch, with each way of resetting. Use it as `batched_tasks:Drift-v0`."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

LIMIT = 12


class Drift(VectorEnv):
    """A point should go to 0. An observation is its place and its episode's step.

    `style` is an AutoresetMode's name, "maniskill", or "lost". It writes into the same tensors.
    """

    single_observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    single_action_space = spaces.Box(-2, 2, (1,), np.float32)
    steps = 0  # of all copies in all instances, without those that only reset

    def __init__(self, num_envs, style="SAME_STEP", device="cpu", max_episode_steps=LIMIT):
        self.num_envs, self.style, self.device = num_envs, style, device
        self.max_episode_steps = max_episode_steps
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode[style]} if style.isupper() else {}
        self.state = torch.zeros(num_envs, 2, device=device)
        self.phase = torch.zeros(num_envs, device=device)  # its source of randomness
        self.done = torch.zeros(num_envs, dtype=torch.bool, device=device)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.phase = torch.arange(self.num_envs, device=self.device) + float(seed % 997)
        self.restart((options or {}).get("reset_mask", torch.ones_like(self.done)))
        self.done = torch.zeros_like(self.done)
        return self.state, {}

    def restart(self, rows):
        self.phase = self.phase + 1.7 * rows
        firsts = torch.stack([(37 * self.phase).sin(), torch.zeros_like(self.phase)], dim=1)
        self.state.copy_(torch.where(rows[:, None], firsts, self.state))

    def step(self, actions):
        assert actions.device == self.state.device and actions.shape == (self.num_envs, 1)
        if self.device == "cpu":
            Drift.steps += int((~self.done).sum())
        self.state += torch.cat([0.1 * actions, torch.ones_like(actions)], dim=1)
        place, time = self.state.unbind(1)
        rewards, terminated = -place.abs(), (place.abs() > 1.1) & ~self.done
        truncated = (time >= self.max_episode_steps) & ~self.done
        info = {"success": place.abs() < 0.1}
        if self.style == "NEXT_STEP":
            self.restart(self.done)
            self.done = terminated | truncated
        elif self.style != "DISABLED":
            key = "final_observation" if self.style == "maniskill" else "final_obs"
            finals = {key: self.state.clone(), "final_info": info}
            self.restart(terminated | truncated)
            info = {"success": torch.zeros_like(terminated)} | (
                (self.style != "lost" and finals) or {}
            )
        return self.state, rewards, terminated, truncated, info


class KeptDrift(Drift):
    def state_dict(self):
        return {"state": self.state, "phase": self.phase, "done": self.done}

    def load_state_dict(self, state):
        vars(self).update(state)


for _kind in (Drift, KeptDrift):
    gymnasium.register(f"{_kind.__name__}-v0", vector_entry_point=_kind, max_episode_steps=LIMIT)


def expert_episodes(count=6):
    episodes = []
    for start in np.linspace(-1, 1, count):
        places = start * 0.7 ** np.arange(LIMIT + 1)
        observations = np.float32([places, np.arange(LIMIT + 1)]).T
        actions = np.float32(10 * np.diff(places))[:, None].clip(-2, 2)
        observations[1:, 0] = start + 0.1 * actions[:, 0].cumsum()
        episodes.append({"observations": observations, "actions": actions})
    return episodes
