"""What is timed: GAIL on Pendulum, with networks of several sizes, and from images."""

from dataclasses import dataclass
from importlib import resources
from typing import Any

import gymnasium
import numpy as np

_SIDE, _FRAMES, _SECONDS_A_STEP = 48, 3, 0.05
_Y, _X = np.mgrid[1 : -1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j]


def frames(state: np.ndarray) -> np.ndarray:
    """(3, 48, 48) the rod, where its speed says that it was in the last three steps."""
    angles = np.arctan2(state[1], state[0]) - state[2] * _SECONDS_A_STEP * np.arange(_FRAMES)
    sin, cos = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
    along, across = _X * sin + _Y * cos, _X * cos - _Y * sin
    return 255 * ((along > 0) & (along < 0.9) & (abs(across) < 0.08)).astype(np.uint8)


@dataclass(frozen=True)
class Work:
    learner: str
    width: int
    batch_size: int
    lap: int  # steps between two readings of the clock
    images: bool = False

    @property
    def n_envs(self) -> int:
        return 4 if self.learner == "sac" else 16

    @property
    def shared_settings(self) -> dict[str, Any]:
        """Those that SB3 has too. SAC makes one update a step."""
        if self.learner == "sac":
            own = {"learning_starts": self.lap, "train_freq": 1, "gradient_steps": self.n_envs}
        else:
            own = {"n_steps": self.lap // self.n_envs, "n_epochs": 10}
        return own | {"batch_size": self.batch_size}

    def env(self) -> gymnasium.Env:
        env = gymnasium.make("Pendulum-v1")
        space = gymnasium.spaces.Box(0, 255, (_FRAMES, _SIDE, _SIDE), np.uint8)
        return gymnasium.wrappers.TransformObservation(env, frames, space) if self.images else env

    def demonstrations(self) -> dict[str, np.ndarray]:
        """Two episodes."""
        with np.load(resources.files("runner.conf") / "demos/pendulum.npz") as file:
            arrays = {key: file[key][:400] for key in file if key != "format_version"}
        for key in ("observations", "next_observations") if self.images else ():
            arrays[key] = np.stack([frames(state) for state in arrays[key]])
        return arrays


WORK = {
    "SAC, 64 units, batch 128": Work("sac", 64, 128, lap=400),
    "SAC, 128 units, batch 128": Work("sac", 128, 128, lap=400),
    "SAC, 256 units, batch 256": Work("sac", 256, 256, lap=200),
    "SAC, 1,024 units, batch 1,024": Work("sac", 1024, 1024, lap=40),
    "SAC, images, batch 128": Work("sac", 256, 128, lap=40, images=True),
    "PPO, 64 units, batch 256": Work("ppo", 64, 256, lap=2048),
}
REHEARSED = {
    "SAC, images, batch 4": Work("sac", 8, 4, lap=4, images=True),
    "PPO, 8 units, batch 32": Work("ppo", 8, 32, lap=32),
}
