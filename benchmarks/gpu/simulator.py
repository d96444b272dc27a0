"""GAIL with no cloning on thousands of pendulums that torch steps on the run's device.

From benchmarks/: python -m gpu.simulator
"""

import argparse
import math
from itertools import product
from typing import Any

import gymnasium
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from common import header, row, train, workspace

_GRAVITY, _SECONDS, _MOST_SPEED, _STEPS = 10.0, 0.05, 8.0, 200
WORDS = ["env=custom", "env.id=gpu.simulator:Pendulums-v0", "env.vector=true", "algo.bc_weight=0"]
WORDS += ["demos.path=bundled:pendulum", "eval.episodes=50", "tracking.enabled=false"]


class Pendulums(VectorEnv):
    """Pendulum-v1, whose copies all begin their episodes together."""

    def __init__(self, num_envs: int, device: str, max_episode_steps: int = _STEPS) -> None:
        one = gymnasium.make("Pendulum-v1")
        self.single_observation_space = one.observation_space
        self.single_action_space = one.action_space
        self.observation_space = batch_space(one.observation_space, num_envs)
        self.action_space = batch_space(one.action_space, num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self._generator = torch.Generator(device)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tensor, dict]:
        if seed is not None:
            self._generator.manual_seed(seed)
        start = torch.empty(2, self.num_envs, device=self._generator.device)
        turn, self._speed = start.uniform_(-1, 1, generator=self._generator)
        self._angle, self._steps = math.pi * turn, 0
        return self._observations(), {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict]:
        torque, tilt = actions[:, 0], (self._angle + math.pi) % math.tau - math.pi
        rewards = -(tilt**2 + 0.1 * self._speed**2 + 0.001 * torque**2)
        speed = self._speed + _SECONDS * (1.5 * _GRAVITY * tilt.sin() + 3 * torque)
        self._speed = speed.clamp(-_MOST_SPEED, _MOST_SPEED)
        self._angle, self._steps = tilt + _SECONDS * self._speed, self._steps + 1
        seen, never = self._observations(), torch.zeros_like(rewards, dtype=torch.bool)
        if self._steps < self.max_episode_steps:
            return seen, rewards, never, never, {}
        return self.reset()[0], rewards, never, ~never, {"final_obs": seen}

    def _observations(self) -> Tensor:
        return torch.stack([self._angle.cos(), self._angle.sin(), self._speed], dim=1)


gymnasium.register("Pendulums-v0", vector_entry_point=Pendulums, max_episode_steps=_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--copies", type=int, default=4096)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    words = [*WORDS, f"device={given.device}", f"env.kwargs.device={given.device}"]
    header("Learner", "Seed", "Score", "Steps", "All steps", "Seconds", "Steps a second")
    for seed, learner in product(given.seeds, ("sac", "ppo")):
        own = [f"learner={learner}", f"env.n_envs={given.copies}", f"seed={seed}"]
        with workspace() as path:
            result = train(path / "run", [*words, *own]).read_result()
        seconds = result.train_seconds
        counts = result.steps, result.env_steps, seconds, result.steps / seconds
        row(learner, seed, f"{result.score:.2f}", *(f"{count:,.0f}" for count in counts))


if __name__ == "__main__":
    main()
