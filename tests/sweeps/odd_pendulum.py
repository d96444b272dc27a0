"""Pendulum that misbehaves on request. The tests copy this into their launch folder."""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.envs.classic_control import PendulumEnv

# 725 steps come before training, so this is half way through a job of 400.
MID_RUN = 925
steps = 0


class OddPendulum(PendulumEnv):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def step(self, action):
        global steps
        steps += 1
        if steps == MID_RUN:
            self._misbehave()
        if steps > MID_RUN and Path("hold").exists():  # keeps the job in mid-run, at no CPU cost
            time.sleep(0.25)
        return super().step(action)

    def _misbehave(self):
        state = {
            "cores": os.environ.get("GAIL_RUNNER_CORES"),
            "threads": torch.get_num_threads(),
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "cudnn_benchmark": torch.backends.cudnn.benchmark,
            "mkldnn": torch.backends.mkldnn.enabled,
            "simulated": "runner.devices.simulated" in sys.modules,
        }
        Path(f"{os.getpid()}.partial").write_text(json.dumps(state))
        Path(f"{os.getpid()}.partial").rename(f"mid-run-{time.time_ns()}-{os.getpid()}.json")
        if self.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif self.fault == "exit":
            sys.exit(3)
        elif self.fault == "error":
            raise ArithmeticError("the rod broke")
        elif self.fault == "meddle" and state["simulated"]:
            torch.set_deterministic_debug_mode("error")
            torch.backends.cudnn.benchmark = True
            torch.set_num_threads(2)
            torch.backends.mkldnn.enabled = False
            random.seed(1)
            np.random.seed(1)  # noqa: NPY002
            torch.manual_seed(1)


gymnasium.register("OddPendulum-v0", OddPendulum, max_episode_steps=200)
