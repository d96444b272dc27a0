"""The whole training loop beside stock SB3 and rl-tools, on the same work and one thread.

The others have no discriminator. rl-tools needs an environment of its own, with a C++ compiler:
python -m venv rltools && rltools/bin/pip install 'rltools[mkl]' gymnasium
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from common import ONE_THREAD, header, row, train, workspace

SAC_WORK = {"learning_starts": 500, "train_freq": 1, "gradient_steps": 4}  # one update a step
EAGER = ["learner.fast=false", "learner.cuda_graph=false"]
ONE_ENV = ["env.n_envs=1", "learner.gradient_steps=1"]
PLUG_IN = "algo._target_=actor_loss.Gentle"
SLOW_SECONDS = 15  # a trainer that takes longer is timed once
PLAIN_GAIL = ["algo.bc_weight=0", "learner.critic_layer_norm=false"]
# What rl-tools computes: plain SAC.
PLAIN = [
    "algo=rl",
    "learner.n_steps=1",
    "learner.critic_layer_norm=false",
    "learner.actor_average=0",
]


@dataclass(frozen=True)
class Work:
    learner: str
    env_id: str
    n_envs: int
    width: int
    steps: int
    settings: dict[str, Any]


WORK = {
    "pendulum": Work("sac", "Pendulum-v1", 4, 64, 10_000, SAC_WORK | {"batch_size": 128}),
    "cartpole": Work(
        "ppo", "CartPole-v1", 8, 64, 102_400, {"n_steps": 512, "n_epochs": 5, "batch_size": 64}
    ),
    "hopper": Work("sac", "Hopper-v5", 4, 256, 2000, SAC_WORK | {"batch_size": 256}),
}


def stock_sb3(work: Work, device: str) -> float:
    envs, network = make_vec_env(work.env_id, work.n_envs, seed=0), {"net_arch": [work.width] * 2}
    kind = SAC if work.learner == "sac" else PPO
    model = kind("MlpPolicy", envs, policy_kwargs=network, device=device, **work.settings)
    began = time.perf_counter()
    model.learn(work.steps)
    return time.perf_counter() - began


def rl_tools(work: Work, python: str) -> float:
    words = [python, str(Path(__file__).with_name("rltools_sac.py")), str(work.steps)]
    done = subprocess.run(words, env=ONE_THREAD, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])


def ours(name: str, work: Work, *extra: str) -> float:
    words = [f"learner={work.learner}", f"env={name}", f"env.n_envs={work.n_envs}", "eval.every=0"]
    words += ["eval.episodes=1", "policy.select=last", "tracking.enabled=false"]
    words += ["learner.clone_search=false"]  # it is no part of the loop
    words += [f"learner.{key}={value}" for key, value in work.settings.items()]
    words += [f"learner.net_arch=[{work.width},{work.width}]", f"total_steps={work.steps}"]
    if work.learner == "sac":
        words += ["learner.actor_every=1"]
        if "algo=rl" not in extra:  # a step of the discriminator to four of SAC
            words += ["algo.discriminator.updates=1"]
    else:
        words += ["algo.discriminator.updates=20"]
    with workspace() as path:
        if name == "hopper":
            words += [f"demos.path={random_episode(work.env_id, path / 'random.npz')}"]
        return train(path / "run", [*words, *extra]).read_result().train_seconds


def random_episode(env_id: str, path: Path) -> Path:
    """Speed does not depend on how good the demonstrations are."""
    env = gymnasium.make(env_id, terminate_when_unhealthy=False)
    first, _ = env.reset(seed=0)
    env.action_space.seed(0)
    actions = np.array([env.action_space.sample() for _ in range(200)])
    following = [env.step(action)[0] for action in actions[:-1]]
    np.savez(path, actions=actions, observations=[first, *following])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, help="in place of each work's own number")
    parser.add_argument("--work", nargs="*", default=list(WORK), choices=list(WORK))
    parser.add_argument("--rltools", metavar="PYTHON", help="the Python that has rl-tools")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    header("Work", "Trainer", "Seconds, median", "Range", "Times as fast as SB3")
    for name in arguments.work:
        work = replace(WORK[name], steps=arguments.steps or WORK[name].steps)
        run = partial(ours, name, work, f"device={arguments.device}")
        trainers: dict[str, Callable[[], float]] = {}
        if name == "pendulum":  # the headline, because rl-tools has one environment
            trainers["GAIL, one environment"] = partial(run, *ONE_ENV, "algo.discriminator.every=4")
            trainers["Plain SAC, one environment"] = partial(run, *PLAIN, *ONE_ENV)
        trainers["Stock SB3"] = partial(stock_sb3, work, arguments.device)
        trainers["GAIL, torch"] = partial(run, *EAGER)
        trainers["GAIL, compiled" if arguments.device == "cpu" else "GAIL, CUDA graphs"] = run
        if name == "pendulum":
            trainers["GAIL with a plug-in's actor loss"] = partial(run, PLUG_IN)
            trainers["Plain GAIL, torch"] = partial(run, *PLAIN_GAIL, *EAGER)
            trainers["Plain SAC, torch"] = partial(run, *PLAIN, *EAGER)
        if name == "pendulum" and arguments.rltools:
            trainers["rl-tools"] = partial(rl_tools, work, arguments.rltools)
            trainers["Plain SAC, compiled"] = partial(run, *PLAIN)
        # In turns, so that a slow minute of the machine hits them all.
        times = {label: [trainer()] for label, trainer in trainers.items()}
        for _ in range(arguments.repeats - 1):
            for label in (label for label, seconds in times.items() if seconds[0] < SLOW_SECONDS):
                times[label].append(trainers[label]())
        for trainer, seconds in times.items():
            median, spread = statistics.median(seconds), f"{min(seconds):.1f} to {max(seconds):.1f}"
            ratio = statistics.median(times["Stock SB3"]) / median
            row(
                f"{work.learner.upper()}, {work.env_id}",
                trainer,
                f"{median:.2f}",
                spread,
                f"{ratio:.1f}",
            )


if __name__ == "__main__":
    main()
