"""The whole GAIL loop beside stock SB3 with no discriminator, on the same work and one thread."""

import argparse
import statistics
import time
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from common import header, row, train, workspace

SAC_WORK = {"learning_starts": 500, "train_freq": 1, "gradient_steps": 1, "n_steps": 1}
PPO_WORK = {"n_steps": 512, "n_epochs": 5}

# learner, environments, width, batch, steps
CASES = [
    ("sac", 1, 64, 128, 2500),
    ("ppo", 8, 64, 64, 12288),
    ("sac", 1, 256, 256, 900),
    ("ppo", 8, 256, 256, 12288),
]


def stock_seconds(learner: str, n_envs: int, width: int, steps: int, **settings: Any) -> float:
    model_class, name = (SAC, "Pendulum-v1") if learner == "sac" else (PPO, "CartPole-v1")
    envs = make_vec_env(name, n_envs, seed=0)
    model = model_class("MlpPolicy", envs, policy_kwargs={"net_arch": [width, width]}, **settings)
    began = time.perf_counter()
    model.learn(steps)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("overrides", nargs="*", help="for the SAC runs of gail-runner")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    header("Learner", "Network, batch", "Stock SB3, steps/s", "GAIL here, steps/s", "Ratio")
    for learner, n_envs, width, batch, steps in CASES:
        settings = (SAC_WORK if learner == "sac" else PPO_WORK) | {"batch_size": batch}
        words = [f"learner={learner}", f"env={'pendulum' if learner == 'sac' else 'cartpole'}"]
        words += [f"learner.{key}={value}" for key, value in settings.items()]
        words += [f"learner.net_arch=[{width},{width}]", f"env.n_envs={n_envs}"]
        words += [f"total_steps={steps}", f"device={arguments.device}", "eval.every=0"]
        if learner == "sac":  # a discriminator step to four updates, as by default
            words += ["algo.discriminator.every=4", *arguments.overrides]
        stock, ours = [], []
        for _ in range(arguments.repeats):
            stock.append(
                stock_seconds(learner, n_envs, width, steps, device=arguments.device, **settings)
            )
            with workspace() as path:
                ours.append(train(path / "run", words).read_result().train_seconds)
        theirs, mine = (steps / statistics.median(seconds) for seconds in (stock, ours))
        size = f"{width}×{width}, {batch}"
        row(learner.upper(), size, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.1f}×")


if __name__ == "__main__":
    main()
