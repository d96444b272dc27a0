"""The other side of time_to_expert.py. It runs in `imitation`'s own virtual environment."""

import functools
import json
import sys
import time

import gymnasium
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.replay_buffer_wrapper import ReplayBufferRewardWrapper
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer


def mean_return(model: SAC, seeds: list[int]) -> float:
    envs = [gymnasium.make("Pendulum-v1") for _ in seeds]
    observations = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
    total = 0.0
    for _ in range(200):
        actions = model.predict(np.array(observations), deterministic=True)[0]
        steps = [env.step(action) for env, action in zip(envs, actions, strict=True)]
        observations, total = [step[0] for step in steps], total + sum(step[1] for step in steps)
    return total / len(seeds)


def main() -> None:
    job = json.loads(sys.argv[1])
    torch.set_num_threads(1)
    data = np.load(job["demos"])
    demonstrations = Transitions(
        obs=data["observations"],
        acts=data["actions"],
        next_obs=data["next_observations"],
        dones=data["timeouts"],
        infos=np.array([{}] * len(data["actions"])),
    )
    small = job["small"]
    envs = make_vec_env("Pendulum-v1", n_envs=1, rng=np.random.default_rng(job["seed"]))
    sizes = {"policy_kwargs": {"net_arch": [64, 64]}, "batch_size": 128} if small else {}
    torch.manual_seed(job["seed"])
    reward = BasicRewardNet(
        envs.observation_space,
        envs.action_space,
        normalize_input_layer=RunningNorm,
        **({"hid_sizes": (64, 64)} if small else {}),
    )
    # As imitation's own command does for SAC: rewards are computed anew when a batch is sampled.
    relabelling = {
        "replay_buffer_class": ReplayBufferRewardWrapper,
        "replay_buffer_kwargs": {
            "reward_fn": functools.partial(reward.predict_processed, update_stats=False),
            "replay_buffer_class": ReplayBuffer,
        },
    }
    model = SAC("MlpPolicy", envs, seed=job["seed"], device="cpu", **sizes, **relabelling)
    trainer = GAIL(
        demonstrations=demonstrations,
        demo_batch_size=128 if small else 1024,
        venv=envs,
        gen_algo=model,
        reward_net=reward,
        # Also as in its command. Otherwise the discriminator would see only the newest sample.
        gen_replay_buffer_capacity=model.batch_size,
        custom_logger=logger.configure("log", format_strs=[]),
    )
    seconds, reached = 0.0, False
    while seconds < job["limit"] and not reached:
        began = time.perf_counter()
        trainer.train(job["every"])
        seconds += time.perf_counter() - began
        reached = bool(mean_return(model, job["episode_seeds"]) >= job["target_return"])
    print(json.dumps({"seconds": seconds, "steps": model.num_timesteps, "reached": reached}))


if __name__ == "__main__":
    main()
