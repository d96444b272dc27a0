"""GAIL with PPO and no cloning on 256 copies of CartPole: batched, stepped in turn, and stock SB3.

All three have the settings that follow from env.vector=true. SB3 has no discriminator.
"""

import argparse
import statistics
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from common import header, row, train, workspace
from runner.config.schema import RunConfig, flatten
from scoring import scores

WORDS = ["env=custom", "env.id=CartPole-v1", "demos.path=bundled:cartpole", "learner=ppo"]
WORDS += ["algo.bc_weight=0", "env.n_envs=256", "device=cpu", "tracking.enabled=false"]
FOLLOWING = ("total_steps", "log.every", "learner.n_steps", "learner.batch_size")
FOLLOWING += ("algo.discriminator.updates",)


def stock_sb3(config: RunConfig) -> float:
    envs = make_vec_env(config.env.id, config.env.n_envs, seed=0)
    model = PPO("MlpPolicy", envs, device="cpu", **config.learner.sb3_arguments("ppo"))
    began = time.perf_counter()
    model.learn(config.total_steps)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    seeds = parser.parse_args().seeds
    torch.set_num_threads(1)
    with workspace() as path:
        runs = [train(path / str(n), [*WORDS, "env.vector=true", f"seed={n}"]) for n in seeds]
        config = runs[0].read_config()
        same = [f"{key}={flatten(config.model_dump())[key]}" for key in FOLLOWING]
        in_turn = train(path / "in-turn", [*WORDS, *same, f"seed={seeds[0]}"])
        seconds = {
            "Batched": statistics.median(run.read_result().train_seconds for run in runs),
            "In turn": in_turn.read_result().train_seconds,
            "Stock SB3": stock_sb3(config),
        }
        header("Seed", "Score", "All steps")
        for seed, run in zip(seeds, runs, strict=True):
            row(seed, f"{scores(run, 'score')['saved']:.3f}", f"{run.read_result().env_steps:,}")
    header("Trainer", "Seconds", "Times as long")
    for name, value in seconds.items():
        row(name, f"{value:.1f}", f"{value / seconds['Batched']:.1f}")


if __name__ == "__main__":
    main()
