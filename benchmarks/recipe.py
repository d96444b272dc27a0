"""The default recipe on tasks that it has no setting for, with its controls.

Every policy is scored under stock SB3, on episodes whose seeds no run has seen. Runs and scores
are kept in --out, and one that is there is not made again. recipe.csv there has every seed.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from common import ONE_THREAD, command, header, row, write_csv
from runner.runs.folder import RunFolder
from scoring import scores

PAIRS = ("demos.episodes=4", "demos.subsample=20")
WALKER = ("learner.lr_decay=0.8", "learner.buffer_size=200000", "learner.target_entropy=-6.9")
PUSHT, CHUNKS = "gym_pusht:gym_pusht/PushT-v0", ("policy.history=2", "policy.chunk=8")
DOOR, DOOR_LIMIT = "gymnasium_robotics:AdroitHandDoor-v1", "env.kwargs.max_episode_steps=270"


class Task(NamedTuple):
    env_id: str
    learner: str
    steps: int
    words: tuple[str, ...] = ()
    demos: str | None = None  # None is the file that is named after the environment
    measure: str = "score"  # see `scores`
    env: str = "custom"
    episodes: int = 50  # that are scored


TASKS = {
    # A module `tasks` on the path registers these, up to PushT.
    "reach": Task("tasks:Reach-v0", "sac", 10_000, measure="success"),
    "pick": Task("tasks:Pick-v0", "sac", 30_000, measure="success"),
    "arm": Task("tasks:Arm-v0", "sac", 10_000, measure="success"),
    "robot": Task("tasks:Arm-v0", "sac", 5000, measure="success", env="robot"),
    "blind-pole": Task("tasks:BlindPole-v0", "sac", 20_000, ("policy.history=4",)),
    "pixels": Task("tasks:PixelPendulum-v0", "sac", 20_000, ("demos.episodes=2",)),
    "pusht-chunks": Task(PUSHT, "sac", 50_000, CHUNKS, measure="best"),
    "pusht": Task(PUSHT, "sac", 50_000, measure="best"),
    "pusht-40": Task(PUSHT, "sac", 200_000, (*CHUNKS, "demos.episodes=40"), measure="best"),
    "hopper": Task("Hopper-v5", "sac", 30_000, PAIRS),
    "halfcheetah": Task("HalfCheetah-v5", "sac", 30_000, PAIRS),
    "walker2d": Task("Walker2d-v5", "sac", 200_000, PAIRS),
    "lander": Task("LunarLanderContinuous-v3", "sac", 30_000),
    "lander-ppo": Task("LunarLander-v3", "ppo", 400_000),
    "humanoid": Task("Humanoid-v5", "sac", 200_000),
    "door": Task(DOOR, "sac", 150_000, (DOOR_LIMIT,)),
    "door-chunks": Task(DOOR, "sac", 150_000, (DOOR_LIMIT, "policy.chunk=4")),
    "pendulum": Task("Pendulum-v1", "sac", 8000, demos="bundled:pendulum"),
    "pendulum-2": Task("Pendulum-v1", "sac", 8000, ("demos.episodes=2",), "bundled:pendulum"),
    "pendulum-ppo": Task("Pendulum-v1", "ppo", 153_600, demos="bundled:pendulum"),
    "cartpole": Task("CartPole-v1", "ppo", 102_400, demos="bundled:cartpole"),
    # `scripted_experts.py` records these. The recipe was tuned only on the first.
    "racing": Task(
        "CarRacing-v3", "sac", 40_000, ("demos.episodes=1", "eval.episodes=1"), episodes=10
    ),
    "car": Task("MountainCarContinuous-v0", "sac", 30_000),
    "acrobot": Task("Acrobot-v1", "ppo", 200_000),
    "reacher": Task("Reacher-v5", "sac", 30_000),
    "hopper-episode": Task("Hopper-v5", "sac", 100_000, ("demos.episodes=1",)),  # for IQ-Learn
}


def settings(name: str, variant: str, demos: Path) -> list[str]:
    task = TASKS[name]
    path = task.demos or demos / f"{re.split('[:/]', task.env_id)[-1]}.npz"
    steps = f"total_steps={task.steps}"
    own = {
        "default": [steps],
        "bc": ["algo=bc", "eval.every=0"],
        "frozen": [
            steps,
            "algo.discriminator.learning_rate=1e-30",
            "eval.every=0",
            "policy.select=last",
        ],
        "shared": [steps, "learner.image_encoder=shared"],  # on a GPU, if there is one
        "iq": [steps, "algo=iq", "eval.every=0"],
        "iq-first-states": [steps, "algo=iq", "algo.first_states=true", "eval.every=0"],
        "plain": ["+tuned=scarce_gail", "policy.select=last", "eval.every=0"],
    }
    if name == "walker2d":
        own["plain"] += WALKER
    env = f"env={name}" if variant == "plain" else f"env={task.env}"
    words = [env, f"env.id={task.env_id}", f"demos.path={path}", f"learner={task.learner}"]
    return [*words, *task.words, *own[variant], "tracking.enabled=false"]


def measure(path: Path, words: list[str], task: Task) -> dict[str, Any]:
    note = path.with_suffix(".json")
    if not note.exists():
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command(path, words), env=ONE_THREAD, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"This failed: {' '.join(command(path, words))}")
        result = RunFolder(path).read_result()
        counts = {key: getattr(result, key) for key in ("selection_steps", "env_steps")}
        figures = scores(RunFolder(path), task.measure, task.episodes) | counts
        note.write_text(json.dumps(figures | {"seconds": usage.ru_utime + usage.ru_stime}))
    return json.loads(note.read_text())


def median(runs: list[dict[str, Any]], key: str, form: str = ".2f") -> str:
    values = [run[key] for run in runs if run[key] is not None]
    return format(statistics.median(values), form) if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=Path, help="a folder with Hopper-v5.npz and the others")
    parser.add_argument("--out", type=Path, default=Path("outputs/recipe"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS)[:-1], choices=list(TASKS))
    others = "also bc, frozen, plain, shared, iq and iq-first-states"
    parser.add_argument("--variants", nargs="+", default=["default"], help=others)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, one core each")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = {
            (name, variant): [
                pool.submit(
                    measure,
                    arguments.out / f"{name}-{variant}-{seed}",
                    [*settings(name, variant, arguments.demos), f"seed={seed}"],
                    TASKS[name],
                )
                for seed in arguments.seeds
            ]
            for name in arguments.tasks
            for variant in arguments.variants
        }
        costs = {"seconds": "Seconds", "selection_steps": "Selection", "env_steps": "All steps"}
        header("Task", "Variant", "Saved", "Range", "Cloned start", "Last", *costs.values())
        rows = []
        for (name, variant), futures in jobs.items():
            runs = [future.result() for future in futures]
            for seed, run in zip(arguments.seeds, runs, strict=True):
                figures = {key: value and round(value, 3) for key, value in run.items()}
                rows.append({"task": name, "variant": variant, "seed": seed} | figures)
            saved = [run["saved"] for run in runs]
            row(
                *(name, variant, median(runs, "saved"), f"{min(saved):.2f} to {max(saved):.2f}"),
                *(median(runs, key) for key in ("cloned_start", "last")),
                *(median(runs, key, ",.0f") for key in costs),
            )
    write_csv(arguments.out / "recipe.csv", rows)


if __name__ == "__main__":
    main()
