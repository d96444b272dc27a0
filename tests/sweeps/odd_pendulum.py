"""Pendulum that misbehaves on request. The tests copy this into their launch folder."""

import json
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.envs.classic_control import PendulumEnv

MID_RUN = 204  # steps of training, which are just over half of a job
steps = 0


def in_training():
    return any(frame.f_code.co_name == "collect" for frame, _ in traceback.walk_stack(None))


class OddPendulum(PendulumEnv):
    def __init__(self, fault=None, mid_run=None):
        """`mid_run` counts every step, for a subprocess, which cannot see what they are for."""
        super().__init__()
        self.fault, self.mid_run = fault, mid_run

    def step(self, action):
        global steps
        if not (self.mid_run or in_training()):
            return super().step(action)
        steps, mid_run = steps + 1, self.mid_run or MID_RUN
        if steps == mid_run:
            self._misbehave()
        if steps > mid_run and Path("hold").exists():  # keeps the job in mid-run, at no CPU cost
            time.sleep(0.25)
        return super().step(action)

    def _misbehave(self):
        state = {
            "cores": os.environ.get("GAIL_RUNNER_CORES"),
            "threads": torch.get_num_threads(),
            "deterministic": torch.get_deterministic_debug_mode(),  # 1 warns, and 2 refuses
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
