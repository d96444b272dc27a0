"""SIGKILL runs at seeded random moments, resume them, and compare with unbroken runs.

Every algorithm and learner takes its turn, on Pendulum and on Hopper. The runs are forks of this
process, which spares each its imports and the loading of the kernels.
"""

import argparse
import importlib
import itertools
import logging
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from common import workspace
from runner.config.compose import compose
from runner.config.schema import RunConfig
from runner.evaluation.recorder import Recorder
from runner.evaluation.saved_policy import open_policy
from runner.runs.folder import RunFolder
from runner.system.files import Output
from runner.system.signals import StopRequest
from runner.training import experiment
from runner.training.precompile import load_kernels

CASES = list(
    itertools.product(("pendulum", "hopper"), ("gail", "airl", "bc", "rl"), ("sac", "ppo"))
)
MOMENTS = ("in warm-up", "in a checkpoint write", "anywhere")
STEPS, WARM_UP = 640, 320
FORK = multiprocessing.get_context("fork")
IMPORTED_LATE = ("gymnasium.envs.mujoco", "scipy.optimize", "scipy.spatial", "torch._dynamo")


def settings(env: str, algo: str, learner: str, hopper_demos: Path) -> RunConfig:
    words = [f"env={env}", f"algo={algo}", f"learner={learner}", "device=cpu", "env.n_envs=2"]
    words += [f"total_steps={STEPS}", "checkpoint.every=70", "eval.every=160", "log.every=10"]
    words += ["eval.episodes=1", "eval.max_episode_steps=200", "tracking.enabled=false"]
    words += ["learner.net_arch=[32,32]", "learner.batch_size=32", "policy.episodes=1"]
    if learner == "sac":
        words += [
            f"learner.learning_starts={WARM_UP}",
            "learner.gradient_steps=1",
            "learner.train_freq=2",
        ]
    else:
        words += [f"learner.n_steps={WARM_UP // 4}", "learner.n_epochs=2"]
    if env == "hopper" and algo != "rl":
        words.append(f"demos.path={hopper_demos}")
    return compose(words)


def go_on(config: RunConfig, folder: RunFolder) -> None:
    launch = experiment.Launch(StopRequest(), progress_bar=False)
    if folder.holds_run():
        experiment.resume(folder, {}, launch)
    else:
        experiment.start(config, folder, launch)


def spawn(config: RunConfig, folder: RunFolder) -> multiprocessing.Process:
    process = FORK.Process(target=go_on, args=(config, folder))
    process.start()
    return process


def kill(process: multiprocessing.Process, folder: RunFolder, moment: str, step: int) -> str | None:
    """Kill the run once it has logged `step`. Says where it really was, or None if it ended."""

    def logged() -> int:
        return max((line["step"] for line in folder.read_metrics()), default=-1)

    def writing() -> bool:
        return any(folder.checkpoints.glob(".*.partial"))

    stale = writing()  # an earlier kill's, until the resume clears it away
    while process.is_alive() and (stale or logged() < step):
        stale = stale and writing()
        time.sleep(0.001)
    while moment == MOMENTS[1] and process.is_alive() and not writing():
        pass
    process.kill()
    process.join()
    if process.exitcode != -signal.SIGKILL:
        return None
    if writing():
        return MOMENTS[1]
    return MOMENTS[0] if logged() < WARM_UP // 2 else MOMENTS[2]


def record_of(folder: RunFolder) -> tuple[object, ...]:
    lines = [{k: v for k, v in line.items() if "second" not in k} for line in folder.read_metrics()]
    result = folder.read_result()
    whole_lines = folder.metrics_file.read_text().endswith("\n")
    return result.status, result.weights_sha256, result.return_mean, lines, whole_lines


def soak(kills: int, seed: int, path: Path) -> Counter[str]:
    """Where the kills landed. Raises if a resumed run is not the unbroken one."""
    demos = path / "hopper.npz"
    unbroken: dict[tuple[str, ...], RunFolder] = {}

    def reference(case: tuple[str, str, str]) -> RunFolder:
        if case not in unbroken:
            unbroken[case] = RunFolder(path / "-".join(case))
            spawn(settings(*case, demos), unbroken[case]).join()
        return unbroken[case]

    with (
        open_policy(reference(("hopper", "rl", "ppo")).path) as policy,
        closing(Recorder(Output(demos))) as recorder,
    ):
        policy.record(5, recorder)  # any demonstrations will do
    dice, landed = random.Random(seed), Counter[str]()
    for number, case in enumerate(itertools.cycle(CASES)):
        if landed.total() >= kills:
            break
        config, folder = settings(*case, demos), RunFolder(path / f"killed-{number}")
        steps = (
            dice.randrange(WARM_UP // 3),
            *sorted(dice.sample(range(WARM_UP // 2, STEPS - 80), 2)),
        )
        plan = list(zip(MOMENTS, steps, strict=True))
        for moment, step in dice.sample(plan, 1) if kills <= len(CASES) else plan:
            if where := kill(spawn(config, folder), folder, moment, step):
                landed[where] += 1
        spawn(config, folder).join()
        expected = record_of(reference(case))
        if expected[0] != "finished" or record_of(folder) != expected:
            raise SystemExit(f"{case}: {folder.path} differs from the unbroken run")
    return landed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="at least this many")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    logging.getLogger("runner").setLevel(logging.ERROR)
    load_kernels()
    for module in IMPORTED_LATE:
        importlib.import_module(module)
    with workspace() as path:
        landed = soak(arguments.kills, arguments.seed, path)
    places = ", ".join(f"{landed[moment]} {moment}" for moment in MOMENTS)
    print(f"{landed.total()} kills ({places}): every resumed run is the unbroken one.")


if __name__ == "__main__":
    main()
