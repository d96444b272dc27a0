"""Steps a second, once start-up is over. The report runs it with JOB DEVICE [rehearsal]."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

import runner
from common import workspace
from gpu.findings import note
from gpu.work import REHEARSED, WORK, Work
from runner.devices.determinism import MODES

_WARM_UP_LAPS = 2  # they hold the first update, and any capture of a graph


def ours(work: Work, settings: dict[str, Any], seconds: float, laps: int = 1000) -> dict[str, Any]:
    """Until either that time or those laps are timed."""
    rows = []

    def watch(row: dict[str, float]) -> bool:
        if row["step"] >= _WARM_UP_LAPS * work.lap:
            rows.append((row["step"], row["train_seconds"]))
        return not rows or rows[-1][1] - rows[0][1] <= seconds

    learner = work.shared_settings | {"net_arch": [work.width] * 2}
    settings = settings | {f"learner.{key}": value for key, value in learner.items()}
    settings |= {"learner": work.learner, "env.n_envs": work.n_envs, "log.every": work.lap}
    settings |= {"total_steps": (_WARM_UP_LAPS + laps) * work.lap, "algo.bc_start_steps": 0}
    settings["learner.image_encoder"] = "separate"  # CNNs that train are the work for a GPU
    settings |= {"eval.every": 0, "eval.episodes": 1, "eval.max_episode_steps": 10}
    settings |= {"policy.select": "last", "checkpoint.every": 0, "tracking.enabled": False}
    if work.learner == "sac":  # the actor as often as in SB3, and the discriminator once a round
        settings |= {"learner.actor_every": 1, "algo.discriminator.updates": 1}
    with workspace() as path:
        run = runner.train(work.env, work.demonstrations(), settings, path / "run", [watch])
    (first, began), (last, ended) = rows[0], rows[-1]
    result = run.result
    found = {"weights_sha256": result.weights_sha256, "cuda_graphs": result.cuda_graphs}
    return {"steps_per_second": (last - first) / (ended - began), **found}


def stock_sb3(work: Work, device: str, seconds: float) -> dict[str, Any]:
    """It has no discriminator, and cannot run on the simulated device."""
    kind, own = (SAC, {"buffer_size": 10_000}) if work.learner == "sac" else (PPO, {})
    model = kind(
        "CnnPolicy" if work.images else "MlpPolicy",
        make_vec_env(work.env, work.n_envs, seed=0),
        policy_kwargs={"net_arch": [work.width] * 2},
        device="cpu" if device == "simulated" else device,
        **work.shared_settings | own,
    )
    model.learn(_WARM_UP_LAPS * work.lap)
    first, began = model.num_timesteps, time.perf_counter()
    while model.num_timesteps == first or time.perf_counter() - began < seconds:
        model.learn(work.lap, reset_num_timesteps=False)
    return {"steps_per_second": (model.num_timesteps - first) / (time.perf_counter() - began)}


def measurements(
    job: str, device: str, rehearsal: bool
) -> Mapping[tuple[str, str, str], Callable[[], dict[str, Any]]]:
    """By the report's part, its row and its column."""
    seconds, laps, found = 0 if rehearsal else 2, 1 if rehearsal else 6, {}
    for name, work in (REHEARSED if rehearsal else WORK).items():
        if job == "cpu":
            found["speed", name, "CPU"] = partial(ours, work, {"device": "cpu"}, seconds)
        elif job == "speed":
            for label, graphs in (("graphs", True), ("eager", False)):
                settings = {"device": device, "learner.cuda_graph": graphs}
                found["speed", name, label] = partial(ours, work, settings, seconds)
            found["speed", name, "SB3"] = partial(stock_sb3, work, device, seconds)
        elif work.images or work.width == 64:
            for mode in MODES:
                settings = {"device": device, "determinism": mode}
                run = partial(ours, work, settings, math.inf, laps)
                found["determinism", name, mode] = partial(_twice, run)
    return found


def _twice(run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    first, second = run(), run()
    speed = (first["steps_per_second"] + second["steps_per_second"]) / 2
    same = first["weights_sha256"] == second["weights_sha256"]
    return {"steps_per_second": speed, "repeats": same}


def main(job: str, device: str, rehearsal: str = "") -> None:
    torch.set_num_threads(1)  # for SB3; a run chooses its own number
    for (part, work, column), measure in measurements(job, device, bool(rehearsal)).items():
        try:
            found = measure()
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {error}"}
        note(part, f"{work}: {column}", work=work, column=column, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
