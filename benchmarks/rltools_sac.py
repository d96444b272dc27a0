"""Prints the seconds of rl-tools' SAC on Pendulum. `speed.py` runs it in rl-tools' environment."""

import sys
import time

import gymnasium
import rltools


def make_env() -> gymnasium.Env:
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1)
    env.reset(seed=0)
    return env


sac = rltools.SAC(
    make_env,
    enable_evaluation=False,
    STEP_LIMIT=int(sys.argv[1]),
    N_WARMUP_STEPS=500,
    GAMMA=0.98,
    ACTOR_BATCH_SIZE=128,
    CRITIC_BATCH_SIZE=128,
    ACTOR_HIDDEN_DIM=64,
    CRITIC_HIDDEN_DIM=64,
    ACTOR_NUM_LAYERS=3,
    CRITIC_NUM_LAYERS=3,
    OPTIMIZER_ALPHA=1e-3,
)
state = sac.State(0)
began = time.perf_counter()
while not state.step():
    pass
print(time.perf_counter() - began)
