"""Steps a second on a task with images: each learner.image_encoder, and stock SB3's SAC.

Give it the task's id and its demonstrations. All make one update a step, with batches of 128.
"""

import sys
import time

import gymnasium
import torch
from stable_baselines3 import SAC

from common import header, row, train, workspace

FEW, WAITING = 200, 20  # steps for the slow ones, and those before their first update


def stock_sb3(env_id: str) -> float:
    settings = {"batch_size": 128, "learning_starts": WAITING, "buffer_size": FEW, "device": "cpu"}
    model = SAC(
        "CnnPolicy", gymnasium.make(env_id), policy_kwargs={"net_arch": [64, 64]}, **settings
    )
    began = time.perf_counter()
    model.learn(FEW)
    return FEW / (time.perf_counter() - began)


def ours(env_id: str, demos: str, *extra: str) -> float:
    words = ["env=custom", f"env.id={env_id}", f"demos.path={demos}", "demos.episodes=2"]
    words += ["device=cpu", "eval.episodes=0", "policy.select=last", "tracking.enabled=false"]
    with workspace() as path:
        result = train(path / "run", [*words, *extra]).read_result()
    return result.steps / result.train_seconds


def main(env_id: str, demos: str) -> None:
    torch.set_num_threads(1)
    few = ["algo.bc_start_steps=0", f"total_steps={FEW}", f"learner.learning_starts={WAITING}"]
    speeds = {
        "Frozen encoder, with its training": ours(env_id, demos, "total_steps=20000"),
        "Shared encoder": ours(env_id, demos, *few, "learner.image_encoder=shared"),
        "Separate CNNs": ours(env_id, demos, *few, "learner.image_encoder=separate"),
        "Stock SB3": stock_sb3(env_id),
    }
    header("Trainer", "Steps a second", "Times as fast as SB3")
    for name, speed in speeds.items():
        row(name, f"{speed:.1f}", f"{speed / speeds['Stock SB3']:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
