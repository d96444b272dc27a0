"""Records ten episodes of a hand-written controller for some of the tasks of `recipe.py`."""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

FIELDS = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")
UPPER_ARM, FOREARM = 0.1, 0.11


def car(observation: np.ndarray, _: Any) -> np.ndarray:
    """Push the way that it moves."""
    return np.float32([1.0 if observation[1] >= 0 else -1.0])


def acrobot(observation: np.ndarray, _: Any) -> int:
    """Swing the lower link with its motion, and against the upper link's."""
    return 2 if observation[5] > observation[4] else 0


def reacher(observation: np.ndarray, _: Any) -> np.ndarray:
    """Steer both joints to the angles that put the tip on the target."""
    angles, (x, y) = np.arctan2(observation[2:4], observation[:2]), observation[4:6]
    cosine = (x * x + y * y - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM)
    elbow = np.arccos(np.clip(cosine, -0.98, 1))
    bend = np.arctan2(FOREARM * np.sin(elbow), UPPER_ARM + FOREARM * np.cos(elbow))
    errors = np.array([np.arctan2(y, x) - bend, elbow]) - angles
    errors[0] = (errors[0] + np.pi) % (2 * np.pi) - np.pi
    return np.clip(0.25 * errors - 0.05 * observation[6:8], -1, 1).astype(np.float32)


def racer(_: np.ndarray, env: Any) -> np.ndarray:
    """Steer at the track a little ahead, and slow down for a bend. It reads the simulator."""
    hull, track = env.car.hull, np.array(env.track)[:, 2:]
    nearest = np.square(track - tuple(hull.position)).sum(1).argmin()
    near, far = (
        np.arctan2(*hull.GetLocalPoint(tuple(track[(nearest + tiles) % len(track)])))
        for tiles in (3, 10)
    )
    too_slow = 75 - 70 * min(abs(far), 0.5) - np.hypot(*hull.linearVelocity)
    return np.float32(np.clip([near, too_slow / 20, -too_slow / 30], [-1, 0, 0], [1, 0.5, 0.7]))


EXPERTS = {
    "MountainCarContinuous-v0": car,
    "Acrobot-v1": acrobot,
    "Reacher-v5": reacher,
    "CarRacing-v3": racer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder")
    parser.add_argument("--tasks", nargs="+", default=list(EXPERTS), choices=list(EXPERTS))
    arguments = parser.parse_args()
    folder = arguments.out
    folder.mkdir(parents=True, exist_ok=True)
    for env_id in arguments.tasks:
        env, rows = gymnasium.make(env_id), []
        for episode in range(10):
            observation, ended = env.reset(seed=1000 + episode)[0], False
            while not ended:
                action = EXPERTS[env_id](observation, env.unwrapped)
                following, reward, terminated, truncated, _ = env.step(action)
                rows.append((observation, action, following, reward, terminated, truncated))
                observation, ended = following, terminated or truncated
        arrays = dict(zip(FIELDS, zip(*rows, strict=True), strict=True))
        np.savez_compressed(folder / f"{env_id}.npz", **arrays)
        print(f"{env_id}: {len(rows) / 10:.0f} steps, return {sum(arrays['rewards']) / 10:.1f}")


if __name__ == "__main__":
    main()
